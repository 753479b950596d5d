"""The ways in which a prompt could show the answer that it asks for."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from app.datasets.answer_kinds import classes, sample, tally
from casebook.prompting.conversation import is_turns, transcript, turns_in
from casebook.prompting.lookup import as_text, field_value, parsed
from casebook.prompting.text import fold
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_OTHER_REPLY = {"role": "assistant", "content": "\0"}


def gives_away(field: str, answer: str, rows: Sequence[Row]) -> bool:
    """Whether the field is a copy of the answer, or has one value for each answer."""
    pairs = [
        (as_text(field_value(row, field)), as_text(field_value(row, answer)))
        for row in rows[:: len(rows) // 5000 + 1]
    ]
    values, answers = zip(*pairs, strict=True)
    paired = len(set(pairs)) == len(set(values)) == len(set(answers))
    return values == answers or (paired and bool(classes(tally(answers))))


def reaches_answer_turn(path: str, answer: str, rows: Sequence[Row]) -> bool:
    """Whether both paths lead to a chat's last turn: both change if that is replaced."""
    for row in sample(rows) if "." in answer else ():
        for name, value in row.items():
            if is_turns(turns := parsed(value)) and turns[-1]["role"] == "assistant":
                changed = row | {name: [*turns[:-1], _OTHER_REPLY]}
                if all(field_value(row, p) != field_value(changed, p) for p in (path, answer)):
                    return True
    return False


def chat_keys(task: Task, rows: Sequence[Row], inputs: Sequence[str]) -> list[str]:
    """`inputs`, with one key for all the rows that were cut from one chat.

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
