"""Finds the rows that give one another's answers away, and so belong in one split."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from app.datasets.checks.chat_groups import chat_keys
from app.datasets.checks.disjoint_sets import DisjointSets
from app.datasets.checks.near_copies import near_copies
from app.datasets.checks.rows import input_key, input_texts
from app.rows import Mapped
from casebook.prompting.conversation import transcript, turns_in
from casebook.prompting.fields import answer_text
from casebook.prompting.lookup import as_text, field_value, is_system
from casebook.prompting.text import fold
from casebook.schemas.task import Task
from casebook.schemas.values import Row


class Part(NamedTuple):
    rows: Sequence[Row]
    numbers: Sequence[int]
    """Of the rows to compare. Each has an input."""


def find_groups(task: Task, parts: Sequence[Part]) -> list[dict[int, int]]:
    """For each part, its rows' groups by row number. A group may span parts.

    Near copies are of one group. So are the rows of one chat, and of one `task.group_field` value.
    """
    places = [(part.rows, number) for part in parts for number in part.numbers]
    rows = Mapped(lambda place: place[0][place[1]], places)
    sets = DisjointSets(len(rows))
    answers = [hash(fold(answer_text(task, row))) for row in rows]
    sets.join_equal(near_copies((_compared(task, row) for row in rows), answers))
    if task.conversation:
        sets.join_equal(chat_keys(task, rows, [input_key(task, row) for row in rows]))
    if field := task.group_field:
        sets.join_equal(as_text(field_value(row, field)).strip() for row in rows)
    spans = pairwise(accumulate((len(part.numbers) for part in parts), initial=0))
    return [
        dict(zip(part.numbers, map(sets.find, range(*span)), strict=True))
        for part, span in zip(parts, spans, strict=True)
    ]


def _compared(task: Task, row: Row) -> str:
    """The input without any system turns, behind which all inputs would look alike."""
    if not task.conversation:
        return "\n".join(input_texts(task, row))
    turns = turns_in(field_value(row, task.input_fields[0]))
    return transcript([turn for turn in turns if not is_system(turn)] or turns)


def how_related(task: Task) -> str:
    """What rows of one group are, in words that end a sentence such as "They are …"."""
    ways = ["copies or near copies"]
    if task.conversation:
        ways.append("cut from one chat")
    if task.group_field:
        ways.append(f"of one {task.group_field!r} (`task.group_field`)")
    return ", or ".join(ways)
