"""Which field is the input, which the answer, and which the worked solution."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from app.datasets import names
from app.datasets.answer_kinds import are_numbers, repeat, spelling_key, tally
from app.datasets.values import listed, quoted
from app.domain.errors import Invalid
from app.domain.task import TaskSpec
from app.domain.values import Row
from app.prompting.fields import find_field


class Roles(NamedTuple):
    inputs: list[str]
    answer: str
    rationale: str | None


def infer_roles(spec: TaskSpec, rows: Sequence[Row]) -> Roles:
    fields = _fields(rows)
    inputs = [_given(fields, name, "input_fields") for name in spec.input_fields or ()]
    answer = rationale = None
    if spec.answer_field is not None:
        answer = _given(fields, spec.answer_field, "answer_field")
    if spec.rationale_field is not None:
        rationale = _given(fields, spec.rationale_field, "rationale_field")
    _check_apart(inputs, answer, rationale)

    free = [field for field in fields if field not in (*inputs, answer, rationale)]
    free = _candidates(free, rows, needed=(not inputs) + (answer is None))
    if answer is None:
        answer = _answer(free, rows, inputs_known=bool(inputs))
        free.remove(answer)
    if not inputs:
        worked = names.named(free, names.RATIONALES)
        if rationale is None and len(worked) == 1 < len(free):
            rationale = worked[0]
        inputs = _inputs([field for field in free if field != rationale])
    return Roles(inputs, answer, rationale)


def _fields(rows: Sequence[Row]) -> list[str]:
    """Every field. Where rows spell a name differently, the first spelling stands for all."""
    fields = dict.fromkeys(rows[0])
    seen = set(map(spelling_key, fields))
    for name in dict.fromkeys(chain.from_iterable(rows)):
        if spelling_key(name) not in seen:
            seen.add(spelling_key(name))
            fields[name] = None
    return list(fields)


def _given(fields: Sequence[str], name: str, param: str) -> str:
    field = find_field(fields, name)
    if field is None:
        raise Invalid(
            "unknown_field",
            f"The dataset has no field {quoted(name)}. Choose task.{param} from: {listed(fields)}.",
            f"task.{param}",
        )
    return field


def _check_apart(inputs: Sequence[str], answer: str | None, rationale: str | None) -> None:
    for field in inputs:
        if field in (answer, rationale):
            raise Invalid(
                "answer_in_input",
                f"The field {quoted(field)} holds the answer, so as an input it would give the "
                "answer away. Take it out of task.input_fields.",
                "task.input_fields",
            )
        if inputs.count(field) > 1:
            raise Invalid(
                "duplicate_field",
                f"task.input_fields names {quoted(field)} twice. Name it once.",
                "task.input_fields",
            )
    if answer is not None and answer == rationale:
        raise Invalid(
            "rationale_is_answer",
            f"The field {quoted(answer)} is both the answer and the rationale. Leave out "
            "task.rationale_field: working that ends in '#### ANSWER' is understood as it is.",
            "task.rationale_field",
        )


def _candidates(fields: list[str], rows: Sequence[Row], needed: int) -> list[str]:
    """Leaves out ids and empty columns, as long as the task can do without them."""
    if not needed:
        return fields
    kept = [field for field in fields if not names.is_row_id(field)]
    if len(kept) < needed:
        # An id that repeats, such as `intent_id`, is a class.
        return [field for field in fields if field in kept or repeat(tally(rows, field))]
    used = {name for row in rows for name, value in row.items() if value not in (None, "")}
    filled = [field for field in kept if field in used]
    return filled if len(filled) >= needed else kept


def _answer(fields: Sequence[str], rows: Sequence[Row], inputs_known: bool) -> str:
    if len(fields) < 2 - inputs_known:
        raise Invalid(
            "too_few_fields",
            f"A task needs an input and an answer, but the fields are: {listed(_fields(rows))}. "
            "Add a column of answers, or check the file's separator.",
            "task.answer_field",
        )
    choices = names.named(fields, names.ANSWERS) or names.named(fields, names.LIKELY_ANSWERS)
    if len(fields) == 2 and not inputs_known and (not choices or choices == fields):
        choices = [max(reversed(fields), key=lambda field: _likeness(field, rows))]
    choices = choices or list(fields)
    if len(choices) > 1:
        raise Invalid(
            "ambiguous_field",
            f"The answer is not clear. Set task.answer_field to one of: {listed(fields)}.",
            "task.answer_field",
        )
    return choices[0]


def _likeness(field: str, rows: Sequence[Row]) -> tuple[bool, ...]:
    """Higher for the one of two fields that is more like an answer. A tie goes to the second."""
    values = tally(rows, field)
    return (names.plain(field) not in names.INPUTS, repeat(values), are_numbers(values))


def _inputs(fields: list[str]) -> list[str]:
    if not fields:
        raise Invalid(
            "too_few_fields",
            "The dataset has no field for the input. Add one, or name it in task.input_fields.",
            "task.input_fields",
        )
    # A field of unknown meaning may be the answer in another form.
    if len(fields) > 1 and names.named(fields, names.INPUTS | names.CONTEXTS) != fields:
        raise Invalid(
            "ambiguous_field",
            "Several fields could be the input. "
            f"Set task.input_fields to one or more of: {listed(fields)}.",
            "task.input_fields",
        )
    return fields
