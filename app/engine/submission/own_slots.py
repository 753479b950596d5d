"""Checks on the slots of the caller's own prompt."""

from collections.abc import Sequence

from app.domain.errors import Invalid
from app.domain.recipe import OwnPrompt
from app.domain.task import Task
from app.domain.values import Row
from app.engine.submission.sources import Source
from app.prompting.conversation import text_of, turns_in
from app.prompting.fields import answer_text, field_value, find_field
from app.prompting.own_prompt import slots
from app.prompting.text import fold

_PARAM = "search.current"
_SAMPLE = 20


def check_slots(task: Task, own: OwnPrompt, sources: Sequence[Source]) -> None:
    names, inputs = slots(own), ", ".join(map(_written, task.input_fields))
    if not names:
        message = f"`{_PARAM}` has no slot, so it would never show the input. Write {inputs} in it."
        raise Invalid("no_slot", message, _PARAM)
    for name in names:
        if any(_shows_answer(task, name, source.rows) for source in sources):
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


def _shows_answer(task: Task, name: str, rows: Sequence[Row]) -> bool:
    if find_field(task.input_fields, name):
        return False
    if any(_overlap(name, each) for each in (task.answer_field, task.rationale_field) if each):
        return True
    # Two paths into one chat can reach the same turn.
    root = task.answer_field.partition(".")[0]
    return _overlap(name, root) and all(
        text_of(turns_in(field_value(row, name))[-1].get("content")).strip()
        == answer_text(task, row)
        for row in rows[:_SAMPLE]
    )


def _overlap(one: str, other: str) -> bool:
    """Whether two dotted paths are the same, or one holds the other."""
    return all(a == b for a, b in zip(fold(one).split("."), fold(other).split("."), strict=False))
