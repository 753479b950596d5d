"""Checks on the slots of the caller's own prompt."""

from collections.abc import Iterable

from app.domain.errors import Invalid
from app.domain.recipe import OwnPrompt
from app.domain.task import Task
from app.engine.submission.sources import Source
from app.prompting.fields import field_value
from app.prompting.own_prompt import slots
from app.prompting.text import fold

_PARAM = "search.current"


def check_slots(task: Task, own: OwnPrompt, sources: Iterable[Source]) -> None:
    names, inputs = slots(own), ", ".join(map(_written, task.input_fields))
    if not names:
        message = f"`{_PARAM}` has no slot, so it would never show the input. Write {inputs} in it."
        raise Invalid("no_slot", message, _PARAM)
    for name in names:
        if any(_overlap(name, each) for each in (task.answer_field, task.rationale_field) if each):
            message = f"The slot {_written(name)} in `{_PARAM}` would show the model the answer."
            raise Invalid("slot_names_answer", f"{message} The input is {inputs}.", _PARAM)
        for source in sources:
            if all(field_value(row, name) is None for row in source.rows):
                message = (
                    f"The slot {_written(name)} in `{_PARAM}` names no field of `{source.name}`. "
                    f"The input is {inputs}."
                )
                raise Invalid("unknown_slot", message, _PARAM)


def _written(name: str) -> str:
    return "{{" + name[:100] + "}}"


def _overlap(one: str, other: str) -> bool:
    """Whether two dotted paths are the same, or one holds the other."""
    return all(a == b for a, b in zip(fold(one).split("."), fold(other).split("."), strict=False))
