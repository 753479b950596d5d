"""Which field is the input, which the answer, and which the worked solution."""

from collections.abc import Sequence
from typing import NamedTuple

from app.datasets import names
from app.datasets.files.header import MOST_COLUMNS, check_header
from app.datasets.inference.answer_kinds import Tally, classes, tally
from app.datasets.inference.context_fields import answer_in_context
from app.datasets.inference.guesses import is_timestamp, only_value, other_answers, shows_label
from app.datasets.inference.leaks import gives_away, reaches_answer_turn
from app.datasets.inference.metadata import is_metadata
from app.datasets.layouts.known import inner_answer, known_layout
from app.datasets.layouts.paths import field_names, with_paths
from app.datasets.layouts.unsupported import (
    check_flat,
    check_not_label_columns,
    check_not_scores,
    check_one_split,
)
from app.datasets.prose import is_prose
from app.datasets.sampling import mostly, sample
from app.datasets.values import listed, quoted
from app.rows import Mapped
from casebook.errors import Invalid
from casebook.prompting.lookup import as_text, field_value, find_field, has_field
from casebook.prompting.text import fold
from casebook.reading.numbers import parse_number
from casebook.schemas.task import TaskSpec
from casebook.schemas.values import Row

_MOST_FIELDS = 100
_MAIN_INPUTS = names.INPUTS - {"comment"}
"""An empty `comment` is as likely a column for notes."""


class Roles(NamedTuple):
    inputs: list[str]
    answer: str
    rationale: str | None
    context: list[str]


def infer_roles(spec: TaskSpec, rows: Sequence[Row]) -> Roles:
    fields, whole_rows = field_names(rows), rows
    stated = [spec.answer_field] if spec.answer_field else spec.input_fields or []
    if not any(find_field(fields, name) for name in stated):
        columns = fields[:MOST_COLUMNS]
        below = [[_text(row, name) for name in columns] for row in sample(rows)]
        check_header(fields, below, otherwise="set task.answer_field.")
    inputs = [given_field(fields, rows, name, "input_fields") for name in spec.input_fields or ()]
    context = [given_field(fields, rows, n, "context_fields") for n in spec.context_fields or ()]
    answer = rationale = None
    if spec.answer_field is not None:
        answer = given_field(fields, rows, spec.answer_field, "answer_field")
    if spec.rationale_field is not None:
        rationale = given_field(fields, rows, spec.rationale_field, "rationale_field")
    _check_apart(inputs, answer, rationale, fields, whole_rows)

    layout = known_layout(spec, [field for field in fields if field not in context], rows)
    answer = layout.answer if answer is None else answer
    if not inputs:
        check_one_split(fields, rows)
        rationale = layout.rationale if rationale is None else rationale
        inputs = [name for name in layout.inputs if name not in (answer, rationale, *context)]
    if layout.choices and answer is not None:
        fields = list(layout.choices)
        kept = (*fields, answer)
        rows = Mapped(lambda row: {name: field_value(row, name) for name in kept}, whole_rows)

    taken = [name for name in (*inputs, answer, rationale) if name is not None]
    free = [f for f in fields if not any(f == name or _holds(f, name, fields) for name in taken)]
    free = _without_context(free, context, fields, needs_answer=answer is None)
    free = _candidates(free, rows, needs_input=not inputs, needs_answer=answer is None)
    if answer is None:
        check_flat(fields, rows)
        field = _answer(free, rows, inputs_known=bool(inputs))
        free.remove(field)
        answer = _checked_answer(spec, field, fields, rows)
    if not inputs:
        worked = names.named(free, names.RATIONALES)
        if rationale is None and len(worked) == 1 < len(free):
            rationale = worked[0]
        inputs = _inputs([field for field in free if field != rationale], answer, rows)
        _check_filled(inputs, names.named(fields, _MAIN_INPUTS), rows, "input_fields")
        _check_inferred_inputs(inputs, answer, rows)
    _check_apart(inputs, answer, rationale, fields, whole_rows)
    return Roles(inputs, answer, rationale, context)


def _without_context(
    free: list[str], context: Sequence[str], fields: Sequence[str], needs_answer: bool
) -> list[str]:
    """Leaves out the context fields, unless no other field is named like the answer."""
    rest = [f for f in free if not any(f == name or _holds(f, name, fields) for name in context)]
    if needs_answer and not names.named(rest, names.ANSWERS | names.LIKELY_ANSWERS):
        for field in names.named([f for f in free if f in context], names.ANSWERS):
            raise answer_in_context(field, "seems to be the answer, as no other field is named so")
    return rest


def _checked_answer(spec: TaskSpec, field: str, fields: Sequence[str], rows: Sequence[Row]) -> str:
    if names.is_note(field):
        _check_filled([field], names.named(fields, names.ANSWERS), rows, "answer_field")
    if spec.metric is None:
        check_not_scores(field, fields, rows)
    # With no other field to offer, a warning says this.
    if len(fields) > 2 and (value := only_value(field, rows)) is not None:
        raise Invalid(
            "ambiguous_field",
            f"The field {quoted(field)} is the same in every row, {quoted(value)}, so it is "
            "hardly the answer. "
            f"Set task.answer_field to one of: {listed(with_paths(fields, rows))}.",
            "task.answer_field",
        )
    return field if spec.metric == "json" else inner_answer(field, rows)


def _check_inferred_inputs(inputs: Sequence[str], answer: str, rows: Sequence[Row]) -> None:
    if all(is_timestamp(field, rows) for field in inputs):
        raise Invalid(
            "ambiguous_field",
            f"The dataset seems to have no input: {listed(inputs)} holds dates or times. Add the "
            "text that the model is to read or, if it is to read these, set task.input_fields.",
            "task.input_fields",
        )
    for field in inputs:
        if shows_label(field, answer, rows):
            raise Invalid(
                "ambiguous_field",
                f"The field {quoted(field)} shows its row's label, so as an input it would give "
                f"the answer away. Set task.input_fields to one or more of: {listed(inputs)}.",
                "task.input_fields",
            )


def empty_field(field: str, param: str) -> Invalid:
    what = "answers" if param == "answer_field" else "inputs"
    return Invalid(
        f"no_{what}",
        f"The field {quoted(field)} is empty in every row. "
        f"Fill it in, or set task.{param} to the field that holds the {what}.",
        f"task.{param}",
    )


def _check_filled(
    chosen: Sequence[str], expected: Sequence[str], rows: Sequence[Row], param: str
) -> None:
    """Refuses an empty column, where a column of notes would otherwise stand in for it."""
    is_filled = any(_text(row, field).strip() for field in expected for row in rows)
    if expected and not is_filled and all(is_metadata(field, rows) for field in chosen):
        raise empty_field(expected[0], param)


def given_field(fields: Sequence[str], rows: Sequence[Row], name: str, param: str) -> str:
    if (field := find_field(fields, name)) is not None:
        return field
    if "." in name and any(has_field(row, name) for row in rows):
        return name
    raise Invalid(
        "unknown_field",
        f"The dataset has no field {quoted(name, 200)} in any row. "
        f"Choose task.{param} from: {listed(with_paths(fields, rows), length=200)}.",
        f"task.{param}",
    )


def _holds(field: str, path: str | None, fields: Sequence[str]) -> bool:
    """Whether the path leads into the field, and is no field of its own."""
    return path is not None and path not in fields and fold(path).startswith(f"{fold(field)}.")


def _check_apart(
    inputs: Sequence[str],
    answer: str | None,
    rationale: str | None,
    fields: Sequence[str],
    rows: Sequence[Row],
) -> None:
    for field in inputs:
        whole = field.removesuffix(".dialogue")
        is_held = any(field == name or _holds(whole, name, fields) for name in (answer, rationale))
        if is_held or (answer and reaches_answer_turn(field, answer, rows)):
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
    needed = [needs_input, needs_answer].count(True)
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
        """Whether an id that repeats may be the answer, as `intent_id` is if no other field is."""
        if len(kept) < needed:
            return True
        if not needs_answer or names.named(kept, names.ANSWERS | names.LIKELY_ANSWERS):
            return False
        return names.is_class(field) or not (names.is_owner_id(field) or any(map(repeats, kept)))

    ids = [name for name in filter(names.is_row_id, fields) if may_be_class(name) and repeats(name)]
    return [field for field in fields if field in kept or field in ids]


def _answer(fields: Sequence[str], rows: Sequence[Row], inputs_known: bool) -> str:
    if len(fields) < (1 if inputs_known else 2):
        raise Invalid(
            "too_few_fields",
            f"A task needs an input and an answer, but the fields are: "
            f"{listed(with_paths(field_names(rows), rows))}. "
            "Add a column of answers, check the file's separator, or, if an id is the answer, "
            "name it in task.answer_field.",
            "task.answer_field",
        )
    if not inputs_known and len(two := _input_and_answer(fields)) == 2:
        return max(reversed(two), key=lambda field: _likeness(field, rows))
    choices = (
        names.named(fields, names.ANSWERS - names.TOOLS_ANSWERS)
        or names.named(fields, names.ANSWERS)
        or names.named(fields, names.LIKELY_ANSWERS)
        or fields
    )
    if len(choices) == 1:
        choices = [*choices, *other_answers(choices[0], fields[:_MOST_FIELDS], rows)]
    if len(choices) > 1:
        check_not_label_columns(choices, rows)
        raise Invalid(
            "ambiguous_field",
            f"The answer is not clear: it could be any of {listed(choices, 5)}. "
            f"Set task.answer_field to one of: {listed(with_paths(fields, rows))}.",
            "task.answer_field",
        )
    return choices[0]


def _input_and_answer(fields: Sequence[str]) -> Sequence[str]:
    """The fields without any column of remarks, unless there are just two or names will decide."""
    if len(fields) == 2 or names.named(fields, names.ANSWERS | names.LIKELY_ANSWERS):
        return fields
    return [field for field in fields if names.plain(field) not in names.REMARKS]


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
            "The dataset has no field for the input. Add one, or set task.input_fields to one or "
            f"more of: {listed(with_paths(field_names(rows), rows))}.",
            "task.input_fields",
        )
    if _belong_together(fields, answer, rows):
        return fields
    # Of two forms of the answer, such as `label` and `label_text`, either may be the one meant.
    needed = [
        field
        for field in fields[:_MOST_FIELDS]
        if not is_metadata(field, rows)
        or (names.is_class(field) and gives_away(field, answer, rows))
    ] + fields[_MOST_FIELDS:]
    # What is left must look like an input, or the input may be among the notes.
    is_input = names.named(needed, names.INPUTS | names.CONTEXTS) or any(
        mostly(list(_values(rows, field)), is_prose) for field in needed[:1]
    )
    if not is_input or not _belong_together(needed, answer, rows):
        raise Invalid(
            "ambiguous_field",
            "Several fields could be the input. "
            f"Set task.input_fields to one or more of: {listed(with_paths(fields, rows))}.",
            "task.input_fields",
        )
    return needed


def _belong_together(fields: list[str], answer: str, rows: Sequence[Row]) -> bool:
    """Whether the fields are one main input and its context.

    Any other field may be the answer in another form.
    """
    if len(fields) == 1:
        return True
    main, context = names.named(fields, names.INPUTS), names.named(fields, names.CONTEXTS)
    if len(main) > 1 or len(main) + len(context) < len(fields):
        return False
    return not any(gives_away(field, answer, rows) for field in fields)


def _text(row: Row, field: str) -> str:
    return as_text(field_value(row, field))


def _values(rows: Sequence[Row], field: str) -> Tally:
    return tally(_text(row, field) for row in rows)
