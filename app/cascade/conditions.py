"""Says why a job has no cascade. Each check gives the reason, or None if there may be one."""

from app.cascade.threshold import Fit
from casebook.retrieval.ranker import Ranker
from casebook.schemas.spec import SearchSpec
from casebook.schemas.task import Task

FEWEST_ROWS, FEWEST_REPLIES = 30, 16
NO_CALLS = "The budget left too few calls to fit one. Continue the job with a larger budget."
_FEWEST_SKIPPED, _LEAST_GAIN = 0.1, 0.01


def why_not_planned(task: Task, search: SearchSpec, rows: int) -> str | None:
    """`rows` counts the validation rows."""
    if len(task.labels) < 2:
        return "It needs a task whose answers are two or more labels."
    if task.metric != "exact" or task.any_answer or task.reading != "answer":
        return "It needs the metric `exact`, with one label as each row's answer."
    if search.generator != "auto":
        return f"It is fitted only under the generator `auto`, and not `{search.generator}`."
    if rows < FEWEST_ROWS:
        return f"It takes {FEWEST_ROWS} validation rows to fit one, and this job has {rows}."
    return None


def why_no_classifier(ranker: Ranker | None) -> str | None:
    if ranker and ranker.has_signal:
        return None
    return "A classifier that was fitted on your rows did no better than chance."


def why_no_help(fit: Fit) -> str | None:
    if 1 - fit.cascade.call_share >= _FEWEST_SKIPPED or fit.gain >= _LEAST_GAIN:
        return None
    return "The classifier would save few calls, and mend few of the model's answers."
