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

_FEWEST_GROUPS, _MANY_GROUPS, _MOST_ROWS_EACH = 20, 100, 20
_MOST_IDS = 8


def infer_group_field(task: Task, given: str | None, rows: Sequence[Row]) -> str | None:
    """Finds the field that groups the rows.

    An empty `given` says that there is none. It is kept, so that the task can be copied.
    """
    fields = field_names(rows)
    if given is not None:
        return given and given_field(fields, rows, given, "group_field")
    ids = [field for field in fields if names.may_name_group(field) and field != task.answer_field]
    ranks = {}
    for field in sorted(ids, key=names.is_owner_id, reverse=True)[:_MOST_IDS]:
        values = tally(as_text(field_value(row, field)) for row in rows)
        repeats, is_owner = values.total() - len(values), names.is_owner_id(field)
        is_kind = _names_kinds(len(values), values.total())
        is_grouping = repeats and (len(values) > 1 if is_owner else not is_kind)
        if is_grouping and (is_owner or not gives_away(field, task.answer_field, rows)):
            ranks[field] = (len(values) >= _FEWEST_GROUPS, is_owner, repeats)
    return max(ranks, key=ranks.__getitem__, default=None)


def _names_kinds(values: int, rows: int) -> bool:
    """Whether an id has few values with many rows each, as `language_id` or `store_id` has.

    New rows will have the same values, so a score on unseen ones would measure the wrong thing.
    """
    return values < _FEWEST_GROUPS or (values < _MANY_GROUPS and rows > _MOST_ROWS_EACH * values)
