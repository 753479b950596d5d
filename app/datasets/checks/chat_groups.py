"""Groups the rows that were cut from one chat."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from casebook.prompting.conversation import transcript, turns_in
from casebook.prompting.lookup import field_value
from casebook.prompting.text import fold
from casebook.schemas.task import Task
from casebook.schemas.values import Row


def chat_keys(task: Task, rows: Sequence[Row], inputs: Sequence[str]) -> list[str]:
    """Gives `inputs`, with one key for all the rows that were cut from one chat.

    A later row of a chat holds an earlier row's answer, so they belong in one split. An opening
    that several chats share, such as a greeting, joins none of them.
    """
    openings = [_openings(field_value(row, task.input_fields[0])) for row in rows]
    whole = {each[-1]: key for each, key in zip(openings, inputs, strict=True)}
    continuations = defaultdict(set)
    for each, key in zip(openings, inputs, strict=True):
        earlier = next(filter(None, map(whole.get, reversed(each[:-1]))), None)
        if key and earlier and earlier != key:
            continuations[earlier].add(key)
    earlier_of = {min(later): key for key, later in continuations.items() if len(later) == 1}

    def first(key: str) -> str:
        while key in earlier_of:
            key = earlier_of[key]
        return key

    return list(map(first, inputs))


def _openings(chat: object) -> list[int]:
    """A hash of the first turn, of the first two, and so on."""
    turns = (hash(fold(transcript([turn]))) for turn in turns_in(chat))
    return list(accumulate(turns, lambda before, turn: hash((before, turn))))
