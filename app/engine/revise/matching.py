"""Finds each row of an earlier dataset in the corrected one, wherever it now stands."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from pydantic_core import to_json

from app.datasets.checks.rows import input_key, input_texts
from casebook.prompting.expected import working
from casebook.prompting.fields import answer_text, context_text
from casebook.prompting.lookup import has_field
from casebook.schemas.task import Task
from casebook.schemas.values import Row


@dataclass(frozen=True)
class Matches:
    unchanged: dict[int, int]
    """From an earlier row's number to its new one."""
    fixed: dict[int, int]
    """The same for a row whose input stayed, but for case and spacing, while the rest changed."""
    added: list[int]
    removed: list[int]

    @property
    def changed(self) -> list[int]:
        """The new rows that were added or fixed."""
        return sorted([*self.added, *self.fixed.values()])


def match_rows(task: Task, old: Sequence[Row], new: Sequence[Row]) -> Matches:
    """Compares only the fields that the task reads. A row with another input is another row."""
    # A file need not have the context, which no exemplar shows, and leaving it out fixes no row.
    in_both = [name for name in task.context_fields if _has(old, name) and _has(new, name)]
    task = task.replace(context_fields=in_both)
    unchanged = _with_equal_keys(
        {number: _content(task, row) for number, row in enumerate(old)},
        {number: _content(task, row) for number, row in enumerate(new)},
    )
    old_left = set(range(len(old))) - unchanged.keys()
    new_left = set(range(len(new))) - set(unchanged.values())
    fixed = _with_equal_keys(
        {number: key for number in sorted(old_left) if (key := input_key(task, old[number]))},
        {number: input_key(task, new[number]) for number in sorted(new_left)},
    )
    added, removed = new_left - set(fixed.values()), old_left - fixed.keys()
    return Matches(unchanged, fixed, sorted(added), sorted(removed))


def _has(rows: Sequence[Row], field: str) -> bool:
    return any(has_field(row, field) for row in rows)


def _content(task: Task, row: Row) -> bytes:
    # The context counts, as generated working may quote it.
    asked = [input_texts(task, row), context_text(task, row)]
    read = [asked, answer_text(task, row), working(task, row)]
    return blake2b(to_json(read), digest_size=16).digest()


def _with_equal_keys(old: Mapping[int, Hashable], new: Mapping[int, Hashable]) -> dict[int, int]:
    """Gives each old row a new one of its own that has the same key, if one is left."""
    waiting: dict[Hashable, list[int]] = defaultdict(list)
    for number, key in reversed(list(new.items())):
        waiting[key].append(number)
    return {number: waiting[key].pop() for number, key in old.items() if waiting.get(key)}
