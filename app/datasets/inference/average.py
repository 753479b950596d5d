"""Decides whether a task's score is the mean over its rows, or over its labels."""

from collections import Counter
from collections.abc import Sequence

from casebook.errors import Invalid
from casebook.prompting.expected import gold
from casebook.schemas.task import Average, Task
from casebook.schemas.values import Row

_MOST_ROWS = 0.8
"""If one label has more, a prompt that always answers it would look good by the mean over rows."""


def infer_average(task: Task, given: Average | None, rows: Sequence[Row]) -> Average:
    if given == "labels" and not task.labels:
        raise Invalid(
            "invalid_field",
            "`task.average` is `labels`, but these answers are not labels. List them in "
            "`task.labels`, or leave `task.average` out.",
            "task.average",
        )
    if given or len(task.labels) < 2:
        return given or "rows"
    commonest = max(Counter(gold(task, row) for row in rows).values())
    return "labels" if commonest > _MOST_ROWS * len(rows) else "rows"
