"""Refuses context fields that would give the answer away, or that examples would show."""

from collections.abc import Sequence

from app.datasets.inference.leaks import gives_away, overlap, reaches_answer_turn
from app.datasets.sampling import sample
from app.datasets.values import quoted
from casebook.errors import Invalid
from casebook.prompting.lookup import as_text, field_value, parsed
from casebook.prompting.text import fold
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_PARAM = "task.context_fields"


def check_context(task: Task, rows: Sequence[Row]) -> None:
    """An answer may still stand among a document's words, where the model has to find it."""
    for field in task.context_fields:
        if how := _how_it_shows_answer(task, field, rows):
            raise answer_in_context(field, how)
        if task.context_fields.count(field) > 1:
            message = f"{_PARAM} names {quoted(field)} twice. Name it once."
            raise Invalid("duplicate_field", message, _PARAM)
        for name in task.input_fields:
            if overlap(field, name):
                message = (
                    f"The context field {quoted(field)} is, holds or is part of the input field "
                    f"{quoted(name)}, which examples show. Take it out of task.input_fields or "
                    f"out of {_PARAM}."
                )
                raise Invalid("duplicate_field", message, _PARAM)


def check_new_context(task: Task, rows: Sequence[Row], param: str) -> None:
    """The same for the rows in `param`, where the task is settled and so the rows are at fault."""
    for field in task.context_fields:
        if how := _how_it_shows_answer(task, field, rows):
            message = (
                f"In `{param}`, the context field {quoted(field)} {how}, so the model would be "
                "shown the answer. Correct that column."
            )
            raise Invalid("answer_in_context", message, param)


def _how_it_shows_answer(task: Task, field: str, rows: Sequence[Row]) -> str | None:
    answer = task.answer_field
    if field == answer:
        return "is the answer"
    if overlap(field, answer) or reaches_answer_turn(field, answer, rows):
        return f"holds the answer, {quoted(answer)}"
    if task.rationale_field and overlap(field, task.rationale_field):
        return "holds the answer's worked solution"
    if gives_away(field, answer, rows):
        return f"is the answer, {quoted(answer)}, in another form"
    if key := _key_of_answer(field, answer, rows):
        return f"holds the answer, under {quoted(key)}"
    return None


def answer_in_context(field: str, how: str) -> Invalid:
    message = (
        f"The context field {quoted(field)} {how}, so the model would be shown the answer. "
        f"Take it out of {_PARAM}, or check task.answer_field."
    )
    return Invalid("answer_in_context", message, _PARAM)


def _key_of_answer(field: str, answer: str, rows: Sequence[Row]) -> str | None:
    """The path at which a record, such as a customer's, has a copy of each row's own answer."""
    paths: set[str] | None = None
    answers = set()
    for row in sample(rows):
        text, value = fold(as_text(field_value(row, answer))), field_value(row, field)
        if text and value not in (None, ""):
            found = _paths_to(text, parsed(value), field)
            paths = found if paths is None else paths & found
            answers.add(text)
    return min(paths) if paths and len(answers) > 1 else None


def _paths_to(text: str, value: object, path: str) -> set[str]:
    """Lists are not entered: the first of some retrieved answers may well be the right one."""
    if not isinstance(value, dict):
        return {path} if fold(as_text(value)) == text else set()
    return {at for key, inner in value.items() for at in _paths_to(text, inner, f"{path}.{key}")}
