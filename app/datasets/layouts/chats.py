"""Finds the fields that hold chats, and checks their turns."""

from collections.abc import Sequence

from app.datasets.sampling import mostly, sample
from casebook.errors import Invalid
from casebook.prompting.conversation import check_turns
from casebook.prompting.lookup import CHAT_PARTS, field_value, parsed
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SAID = ("content", "tool_calls", "parts")


def is_chat(value: object) -> bool:
    """Whether the value is a list of turns.

    Other records have roles too, such as the jobs in a CV, but say nothing.
    """
    return isinstance(value, list) and any(
        isinstance(turn, dict) and "role" in turn and any(key in turn for key in _SAID)
        for turn in value
    )


def holds_chats(field: str, rows: Sequence[Row]) -> bool:
    """Whether the field holds chats.

    Plain text may stand among chats. But one cell of text that looks like a chat is text.
    """
    values = [field_value(row, field) for row in sample(rows)]
    return any(map(is_chat, values)) or mostly(values, lambda value: is_chat(parsed(value)))


def check_chats(task: Task, rows: Sequence[Row], name: str) -> None:
    """Checks the turns of the chats that the task reads.

    `name` is the request's field for these rows, such as "dataset" or "holdout".
    """
    for field in task.input_fields:
        whole = whole_chat(field, rows)
        if task.conversation or field != whole:
            check_field(whole, rows, name)


def check_field(field: str, rows: Sequence[Row], name: str) -> None:
    for number, row in enumerate(rows):
        value = field_value(row, field)
        try:
            # Empty, it is a missing input.
            check_turns((turns if is_chat(turns := parsed(value)) else value) or "", field)
        except Invalid as error:
            message = f"Row {number} of `{name}` (counted from 0): {error.message}"
            raise Invalid(error.code, message, name) from None


def whole_chat(field: str, rows: Sequence[Row]) -> str:
    """The chat that a path leads into: `messages` for `messages.input.dialogue`.

    In `inputs.input`, the step is an object's key.
    """
    start, dot, step = field.rpartition(".")
    if dot and step in CHAT_PARTS and holds_chats(start, rows):
        return whole_chat(start, rows)
    return field
