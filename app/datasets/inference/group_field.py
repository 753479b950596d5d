"""Which field says that rows belong together, as one customer's do."""

from collections.abc import Sequence

from app.datasets import names
from app.datasets.inference.answer_kinds import tally
from app.datasets.inference.leaks import gives_away
from app.datasets.inference.roles import given_field
from app.datasets.layouts.paths import field_names
from casebook.prompting.lookup import as_text, field_value
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_FEWEST_GROUPS = 20
"""An id with fewer values, such as `language_id`, names a kind of row, unless it is an owner's."""
_MOST_IDS = 8


def infer_group_field(task: Task, given: str | None, rows: Sequence[Row]) -> str | None:
    """An empty `given` says that there is none. It is kept, so that the task can be copied."""
    fields = field_names(rows)
    if given is not None:
        return given and given_field(fields, rows, given, "group_field")
    ids = [field for field in fields if names.may_name_group(field) and field != task.answer_field]
    ranks = {}
    for field in sorted(ids, key=names.is_owner_id, reverse=True)[:_MOST_IDS]:
        values = tally(as_text(field_value(row, field)) for row in rows)
        repeats, is_owner = values.total() - len(values), names.is_owner_id(field)
        is_grouping = repeats and len(values) >= (2 if is_owner else _FEWEST_GROUPS)
        if is_grouping and (is_owner or not gives_away(field, task.answer_field, rows)):
            ranks[field] = (len(values) >= _FEWEST_GROUPS, is_owner, repeats)
    return max(ranks, key=ranks.__getitem__, default=None)
