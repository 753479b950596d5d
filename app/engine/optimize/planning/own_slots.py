"""Checks on the slots of the caller's own prompt."""

from collections.abc import Sequence

from app.datasets.inference.leaks import gives_away, overlap, reaches_answer_turn
from app.engine.submission.sources import Source
from casebook.errors import Invalid
from casebook.prompting.lookup import field_value, find_field
from casebook.prompting.own_prompt import slots
from casebook.schemas.recipe import OwnPrompt
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_PARAM = "search.current"


def check_slots(task: Task, own: OwnPrompt, sources: Sequence[Source]) -> None:
    names, inputs = slots(own), ", ".join(map(_written, task.input_fields))
    if not names:
        message = f"`{_PARAM}` has no slot, so it would never show the input. Write {inputs} in it."
        raise Invalid("no_slot", message, _PARAM)
    for name in names:
        if _shows_answer(task, name, sources[0].rows):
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
    if find_field(task.given_fields, name):
        return False
    answer = task.answer_field
    return (
        any(overlap(name, each) for each in (answer, task.rationale_field) if each)
        or reaches_answer_turn(name, answer, rows)
        or gives_away(name, answer, rows)
    )
