"""The plain instruction for a task that came without one."""

from app.domain.task import Task

_ASKS = {
    "exact": "Give only the answer, with no other words.",
    "number": "Give the answer as a number.",
    "choice": "Choose one of the options, and give its letter.",
    "token_f1": "Give only the answer.",
    "json": "Give the answer as JSON, with no other words.",
    "judge": "Give the best answer that you can.",
}


def plain_instruction(task: Task, worked: bool) -> str:
    """`worked` says that the exemplars show their working before the answer."""
    if task.labels:
        separator = "; " if any("," in label for label in task.labels) else ", "
        ask = f"Answer with exactly one of these labels: {separator.join(task.labels)}."
    else:
        ask = _ASKS[task.metric]
    return f"Work step by step, and end with the answer. {ask}" if worked else ask
