"""The plain instruction for a task that came without one."""

from casebook.prompting.fields import are_keys
from casebook.schemas.task import Metric, Task

_WANTED: dict[Metric, str] = {
    "exact": "the answer",
    "number": "the answer, as a number where it is one",
    "choice": "the right option",
    "token_f1": "the answer",
    "json": "the answer as JSON",
    "judge": "the best answer that you can give",
    "remote": "the answer alone",
}


def plain_instruction(task: Task, worked: bool) -> str:
    """`worked` says that the exemplars show their working before the answer."""
    if task.is_set:
        kind = "right option" if are_keys(task.tags) else "tag that applies"
        wanted = f"every {kind}, separated by commas"
    elif task.labels:
        separator = "; " if any("," in label for label in task.labels) else ", "
        kind = "options" if task.metric == "choice" else "labels"
        wanted = f"exactly one of these {kind}: {separator.join(task.labels)}"
    else:
        wanted = _WANTED[task.metric]
    return f"Work step by step, and end with {wanted}." if worked else f"Reply with {wanted}."
