"""A task whose input is a list of turns: which part of it is the input, and what it must hold."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile, takewhile

from app.datasets.answer_kinds import mostly, sample
from app.datasets.values import listed
from casebook.errors import Invalid
from casebook.prompting.conversation import Turn, check_turns, text_of, turns_in
from casebook.prompting.lookup import CHAT_PARTS, field_value, is_system, parsed
from casebook.schemas.task import Task, TaskSpec
from casebook.schemas.values import Row

_SAID = ("content", "tool_calls", "parts")


def is_chat(value: object) -> bool:
    """Other records have roles too, such as the jobs in a CV, but say nothing."""
    return isinstance(value, list) and any(
        isinstance(turn, dict) and "role" in turn and any(key in turn for key in _SAID)
        for turn in value
    )


def holds_chats(field: str, rows: Sequence[Row]) -> bool:
    """Plain text may stand among chats. But one cell of text that looks like a chat is text."""
    values = [field_value(row, field) for row in sample(rows)]
    return any(map(is_chat, values)) or mostly(values, lambda value: is_chat(parsed(value)))


def with_chat(task: Task, spec: TaskSpec, rows: Sequence[Row]) -> Task:
    """Settles `conversation`. A system turn that all rows share becomes the instruction."""
    field, *others = task.input_fields
    if spec.conversation and others:
        raise Invalid(
            "conversation_has_several_fields",
            "A conversation is one field that holds its turns, but the input fields are "
            f"{listed(task.input_fields)}. Name one, or leave out task.conversation.",
            "task.conversation",
        )
    whole = _whole_chat(field, rows)
    if others or not holds_chats(whole, rows):
        return task.model_copy(update={"conversation": bool(spec.conversation)})
    systems = set(map(_system_text, _chats(whole, rows)))
    shared = systems.pop() if len(systems) == 1 else None
    if shared is not None and spec.input_fields is None and spec.conversation is not False:
        if not spec.conversation and all(map(_is_single, _chats(field, rows))):
            field = f"{whole}.user"
        elif shared:
            field = f"{field}.dialogue"
    part = field.removeprefix(whole).rpartition(".")[2]
    are_turns = part not in ("user", "answer")
    return task.model_copy(
        update={
            "input_fields": [field],
            "conversation": are_turns if spec.conversation is None else spec.conversation,
            "instruction": shared if shared and part in ("user", "dialogue") else "",
        }
    )


def check_chats(task: Task, rows: Sequence[Row], name: str) -> None:
    """`name` is the request's field for these rows, such as "dataset" or "holdout"."""
    for field in task.input_fields:
        whole = _whole_chat(field, rows)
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


def _whole_chat(field: str, rows: Sequence[Row]) -> str:
    """`messages` for `messages.input.dialogue`. In `inputs.input`, the step is an object's key."""
    start, dot, step = field.rpartition(".")
    if dot and step in CHAT_PARTS and holds_chats(start, rows):
        return _whole_chat(start, rows)
    return field


def _chats(field: str, rows: Sequence[Row]) -> Iterator[list[Turn]]:
    return (turns_in(value) for row in rows if (value := field_value(row, field)))


def _system_text(turns: list[Turn]) -> str:
    return "\n\n".join(text_of(turn.get("content")) for turn in takewhile(is_system, turns))


def _is_single(turns: list[Turn]) -> bool:
    return [turn["role"] for turn in dropwhile(is_system, turns)] == ["user"]
