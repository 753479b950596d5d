"""What every export starts from: the rendered prompt, with slots where the input goes."""

import keyword
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from casebook.prompting.conversation import transcript
from casebook.prompting.render import render
from casebook.schemas.prompt import Message, Prompt
from casebook.schemas.result import Result
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SLOT = "\0"
"""Goes around a field's name. It is refused in all users' text, so it marks slots alone."""
_RESERVED = {
    *keyword.kwlist,
    *("self", "config", "demos", "lm", "signature", "new_signature", "prediction"),  # DSPy's
    *("completed", "instructions", "fields", "input_fields", "output_fields", "model_config"),
    *("true", "false", "none", "null", "env"),  # promptfoo's
}
AS_TRANSCRIPT = (
    "The input is a conversation. Give it as a transcript: a line for each turn, such as "
    "`User: …` or `Assistant: …`, with a turn's further lines indented by two spaces."
)
SYSTEM_TURN = "Add the text of a system turn to the first message, after a blank line."
_CONTEXT_IN_TURN = (
    "Start the last user turn with each of the task's context fields: its name, a colon, a "
    "space, its text and a blank line."
)


@dataclass(frozen=True)
class Slot:
    field: str


@dataclass(frozen=True)
class FixedPrompt:
    """A recipe that shows every input the same exemplars."""

    task: Task
    exemplars: list[Row]
    result: Result
    extra_body: dict[str, Any]
    """The tools and the schema that go with the prompt."""
    omission: str | None = None
    """What the recipe has beside its prompt, which the export leaves out."""

    def with_slots(self) -> Prompt:
        """The prompt for an input of slots. In `text`, a conversation's stands for a transcript."""
        task = self.task
        slots = {field: f"{_SLOT}{field}{_SLOT}" for field in slot_fields(task)}
        prompt = render(task, self.exemplars, slots)
        if not task.conversation:
            return prompt
        (slot,) = slots.values()
        before, _, after = prompt.text.rpartition(transcript(slot))
        text = f"{before}{slot}{after}"
        messages = prompt.messages if takes_turns(task) else (Message(role="user", content=text),)
        return replace(prompt, text=text, messages=messages)


def slot_fields(task: Task) -> list[str]:
    """The fields that have a slot. A conversation's context goes inside one of its turns."""
    return task.input_fields if task.conversation else task.given_fields


def takes_turns(task: Task) -> bool:
    """Whether the prompt's last message stands for all the turns of a conversation."""
    return task.conversation and task.format == "chat"


def parts(content: str | None) -> list[str | Slot]:
    """A text of the open prompt, as its literal pieces and its slots."""
    pieces = enumerate((content or "").split(_SLOT))
    return [Slot(piece) if n % 2 else piece for n, piece in pieces if piece or n % 2]


def template(content: str | None, literal: Callable[[str], str], slots: dict[str, str]) -> str:
    """The same in a template language, given how it escapes text and writes each field's slot."""
    return "".join(
        slots[part.field] if isinstance(part, Slot) else literal(part) for part in parts(content)
    )


def variables(fields: Sequence[str]) -> list[str]:
    """For each field, a distinct name that every target takes: its own, where that will do."""
    names: list[str] = []
    for field in fields:
        name = "_".join(re.findall(r"\w+", unicodedata.normalize("NFKC", field))).lstrip("_")
        if not name.isidentifier():
            name = "_".join(["field", *re.findall(r"\w+", name, re.ASCII)])
        while name in _RESERVED or name in names:
            name += "_"
        names.append(name)
    return names


def usage(task: Task, *, with_turns: str, with_fields: str | None) -> str | None:
    """What a user must know to send the prompt that was scored, in an export's own words."""
    with_conversation = with_turns if takes_turns(task) else AS_TRANSCRIPT
    notes = [with_conversation if task.conversation else None, with_fields]
    if task.conversation and task.context_fields:
        notes.append(_CONTEXT_IN_TURN)
    return " ".join(filter(None, notes)) or None
