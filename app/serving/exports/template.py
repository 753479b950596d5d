"""What every export starts from: the rendered prompt, with slots where the input goes."""

import keyword
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from app.serving.prompts import subsets_pool
from casebook.prompting.compose import Composed, Query, compose
from casebook.prompting.conversation import transcript
from casebook.schemas.prompt import Message, Prompt
from casebook.schemas.recipe import Recipe
from casebook.schemas.result import Result
from casebook.schemas.task import Task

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


@dataclass(frozen=True)
class Slot:
    field: str


def exported(task: Task, result: Result) -> Composed:
    """The served recipe if it is fixed, or else the top subset, on an input of slots."""
    rows = result.recipe.fixed_rows if result.recipe.is_exportable else None
    recipe = Recipe.fixed(result.subsets[0].rows if rows is None else rows)
    slots = {field: f"{_SLOT}{field}{_SLOT}" for field in task.input_fields}
    return compose(recipe, subsets_pool(task, result), Query(slots))


def open_prompt(task: Task, result: Result) -> Prompt:
    """In its `text`, a conversation's slot stands for the whole transcript."""
    composed = exported(task, result)
    prompt = composed.prompt
    if not task.conversation:
        return prompt
    (slot,) = composed.query.row.values()
    before, _, after = prompt.text.rpartition(transcript(slot))
    text = f"{before}{slot}{after}"
    as_text = (Message(role="user", content=text),)
    return replace(prompt, text=text, messages=prompt.messages if takes_turns(task) else as_text)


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
    return " ".join(filter(None, notes)) or None


def omission(result: Result) -> str | None:
    """What an export leaves out of the served recipe."""
    if result.recipe.is_exportable:
        return None
    if result.generator == "current":
        return (
            "The job serves your own prompt, which you have already. This export holds the top "
            "subset's prompt, so the job's holdout score does not apply to it."
        )
    from_pool = result.generator.endswith("-pool")
    source = "the whole pool" if from_pool else f"its top {result.routed_subsets} subsets"
    return (
        f"This export leaves out routing. The job picks exemplars for each input from {source} "
        f"(generator {result.generator}), but the exported prompt always shows the top subset, "
        "so the job's holdout score does not apply to it. For routed prompts, use the job's "
        "/prompts route."
    )
