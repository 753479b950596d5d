"""Settles which part of a chat is the input, and whether it is sent as turns."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile, takewhile

from app.datasets.layouts.chats import holds_chats, whole_chat
from app.datasets.values import listed
from casebook.errors import Invalid
from casebook.prompting.conversation import Turn, text_of, turns_in
from casebook.prompting.lookup import field_value, is_system
from casebook.schemas.task import Task, TaskSpec
from casebook.schemas.values import Row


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
    whole = whole_chat(field, rows)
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


def _chats(field: str, rows: Sequence[Row]) -> Iterator[list[Turn]]:
    return (turns_in(value) for row in rows if (value := field_value(row, field)))


def _system_text(turns: list[Turn]) -> str:
    return "\n\n".join(text_of(turn.get("content")) for turn in takewhile(is_system, turns))


def _is_single(turns: list[Turn]) -> bool:
    return [turn["role"] for turn in dropwhile(is_system, turns)] == ["user"]
