"""Which field is the input, which the answer, and which the worked solution."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from app.datasets import names
from app.datasets.answer_kinds import Tally, classes, mostly, tally
from app.datasets.values import listed, quoted
from app.domain.errors import Invalid
from app.domain.task import TaskSpec
from app.domain.values import Row
from app.prompting.fields import as_text, field_value, find_field
from app.prompting.numbers import parse_number
from app.prompting.text import fold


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
    free = _candidates(free, rows, needs_input=not inputs, needs_answer=answer is None)
    if answer is None:
        answer = _answer(free, rows, inputs_known=bool(inputs))
        free.remove(answer)
    if not inputs:
        worked = names.named(free, names.RATIONALES)
        if rationale is None and len(worked) == 1 < len(free):
            rationale = worked[0]
        inputs = _inputs([field for field in free if field != rationale], answer, rows)
    return Roles(inputs, answer, rationale)


def _fields(rows: Sequence[Row]) -> list[str]:
    """Every field. Where rows spell a name differently, the first spelling stands for all."""
    fields = dict.fromkeys(rows[0])
    seen = set(map(fold, fields))
    for name in dict.fromkeys(chain.from_iterable(rows)):
        if fold(name) not in seen:
            seen.add(fold(name))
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


def _candidates(
    fields: list[str], rows: Sequence[Row], needs_input: bool, needs_answer: bool
) -> list[str]:
    """Leaves out ids and empty columns, as long as the task can do without them."""
    needed = needs_input + needs_answer
    if not needed:
        return fields
    kept = [field for field in fields if not names.is_row_id(field)]
    used = {name for row in rows for name, value in row.items() if value not in (None, "")}
    used = set(map(fold, used))
    filled = [field for field in kept if fold(field) in used]
    kept = filled if len(filled) >= needed else kept

    def repeats(field: str) -> bool:
        return bool(classes(_values(rows, field)))

    def may_be_class(field: str) -> bool:
        """An id that repeats may be the answer, as `intent_id` is, unless another field is."""
        if len(kept) < needed:
            return True
        if not needs_answer or names.named(kept, names.ANSWERS | names.LIKELY_ANSWERS):
            return False
        return names.is_class(field) or not (names.is_owner_id(field) or any(map(repeats, kept)))

    ids = [name for name in filter(names.is_row_id, fields) if may_be_class(name) and repeats(name)]
    return [field for field in fields if field in kept or field in ids]


def _answer(fields: Sequence[str], rows: Sequence[Row], inputs_known: bool) -> str:
    if len(fields) < 2 - inputs_known:
        raise Invalid(
            "too_few_fields",
            f"A task needs an input and an answer, but the fields are: {listed(_fields(rows))}. "
            "Add a column of answers, check the file's separator, or, if an id is the answer, "
            "name it in task.answer_field.",
            "task.answer_field",
        )
    if len(fields) == 2 and not inputs_known:
        return max(reversed(fields), key=lambda field: _likeness(field, rows))
    choices = (
        names.named(fields, names.ANSWERS) or names.named(fields, names.LIKELY_ANSWERS) or fields
    )
    if len(choices) > 1:
        raise Invalid(
            "ambiguous_field",
            f"The answer is not clear. Set task.answer_field to one of: {listed(fields)}.",
            "task.answer_field",
        )
    return choices[0]


def _likeness(field: str, rows: Sequence[Row]) -> tuple[float, ...]:
    """Higher for the one of two fields that is more like an answer. A tie goes to the second."""
    name, values = names.plain(field), _values(rows, field)
    return (
        name in names.ANSWERS,
        name not in names.INPUTS,
        1 / count if (count := len(classes(values))) else 0,
        name in names.LIKELY_ANSWERS,
        mostly(list(values), parse_number),
    )


def _inputs(fields: list[str], answer: str, rows: Sequence[Row]) -> list[str]:
    if not fields:
        raise Invalid(
            "too_few_fields",
            "The dataset has no field for the input. Add one, or name it in task.input_fields.",
            "task.input_fields",
        )
    if len(fields) > 1 and not _belong_together(fields, answer, rows):
        raise Invalid(
            "ambiguous_field",
            "Several fields could be the input. "
            f"Set task.input_fields to one or more of: {listed(fields)}.",
            "task.input_fields",
        )
    return fields


def _belong_together(fields: list[str], answer: str, rows: Sequence[Row]) -> bool:
    """One main input and its context. Any other field may be the answer in another form."""
    main, context = names.named(fields, names.INPUTS), names.named(fields, names.CONTEXTS)
    if len(main) > 1 or len(main) + len(context) < len(fields):
        return False
    return not any(_gives_away(field, answer, rows) for field in fields)


def _gives_away(field: str, answer: str, rows: Sequence[Row]) -> bool:
    """Whether the field is a copy of the answer, or has one value for each answer."""
    pairs = [(_text(row, field), _text(row, answer)) for row in rows[:: len(rows) // 5000 + 1]]
    values, answers = zip(*pairs, strict=True)
    paired = len(set(pairs)) == len(set(values)) == len(set(answers))
    return values == answers or (paired and bool(classes(tally(answers))))


def _text(row: Row, field: str) -> str:
    return as_text(field_value(row, field))


def _values(rows: Sequence[Row], field: str) -> Tally:
    return tally(_text(row, field) for row in rows)
