"""The ways in which a prompt could show the answer that it asks for."""

from collections.abc import Sequence

from app.datasets.inference.answer_kinds import classes, tally
from app.datasets.sampling import sample
from casebook.prompting.conversation import is_turns
from casebook.prompting.lookup import as_text, field_value, parsed
from casebook.prompting.text import fold
from casebook.schemas.values import Row

_OTHER_REPLY = {"role": "assistant", "content": "\0"}


def gives_away(field: str, answer: str, rows: Sequence[Row]) -> bool:
    """Whether the field is a copy of the answer, or has one value for each answer."""
    cells = [
        (as_text(field_value(row, field)), as_text(field_value(row, answer)))
        for row in rows[:: len(rows) // 5000 + 1]
    ]
    values, answers = zip(*cells, strict=True)
    is_one_to_one = len(set(cells)) == len(set(values)) == len(set(answers)) > 1
    return values == answers or (is_one_to_one and bool(classes(tally(answers))))


def overlap(one: str, other: str) -> bool:
    """Whether two dotted paths are the same, or one holds the other."""
    return all(a == b for a, b in zip(fold(one).split("."), fold(other).split("."), strict=False))


def reaches_answer_turn(path: str, answer: str, rows: Sequence[Row]) -> bool:
    """Whether both paths lead to a chat's last turn: both change if that is replaced."""
    for row in sample(rows) if "." in answer else ():
        for name, value in row.items():
            if is_turns(turns := parsed(value)) and turns[-1]["role"] == "assistant":
                changed = row | {name: [*turns[:-1], _OTHER_REPLY]}
                if all(field_value(row, p) != field_value(changed, p) for p in (path, answer)):
                    return True
    return False
