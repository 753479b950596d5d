"""A task's input and answer in a row, as text."""

import json
from collections.abc import Sequence

from casebook.errors import Invalid
from casebook.prompting.conversation import text_of, transcript, turns_in
from casebook.prompting.lookup import as_text, field_value, has_field
from casebook.prompting.options import Options, column_options, parse_options
from casebook.prompting.text import fold
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_OPTION_NAMES = ("option", "choice", "alternative")


def answer_text(task: Task, row: Row) -> str:
    return as_text(field_value(row, task.answer_field)).strip()


def input_values(task: Task, row: Row) -> dict[str, str]:
    """Each input field as the model sees it."""
    for name in task.input_fields:
        if not has_field(row, name):
            raise Invalid(
                "missing_field",
                f"The input has no field {name!r}. Give it every input field of the task: "
                f"{', '.join(map(repr, task.input_fields))}.",
                name,
            )
    if task.conversation:
        return {name: transcript(field_value(row, name)) for name in task.input_fields}
    values = {name: as_text(field_value(row, name)) for name in task.input_fields}
    if _is_choice(task) and (options := find_options(task, row)) and not options.keyed:
        # A model can only answer "B" if it is shown which option that is.
        values[options.field] = options.as_lines()
    return values


def input_text(task: Task, row: Row) -> str:
    """A row's input as an example shows it, and as it is embedded. A single field stands bare."""
    values = input_values(task, row)
    if len(values) == 1:
        return next(iter(values.values()))
    return "\n".join(f"{name}: {value}" for name, value in values.items())


def context_values(task: Task, row: Row) -> dict[str, str]:
    """Each context field as the model sees it. One that is missing or empty is left out."""
    values = {name: field_value(row, name) for name in task.context_fields}
    return {name: text for name, value in values.items() if (text := as_text(value)).strip()}


def context_text(task: Task, row: Row) -> str:
    return "\n\n".join(f"{name}: {value}" for name, value in context_values(task, row).items())


def row_from_text(task: Task, text: str, source: str) -> Row:
    """An input given as one text: the only field's value, or else a JSON object of the fields.

    With context fields, a JSON object that has the input field gives those too.
    """
    try:
        row = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        row = None
    if len(task.input_fields) == 1:
        name = task.input_fields[0]
        if not (isinstance(row, dict) and has_field(row, name)):
            return {name: text}
        if task.context_fields:
            return row
        return {name: field_value(row, name) if "." in name else text}
    if not isinstance(row, dict):
        example = json.dumps(dict.fromkeys(task.given_fields, "…"), ensure_ascii=False)
        raise Invalid(
            "input_not_object",
            f"The task has several input fields, so {source} must be a JSON object: {example}.",
        )
    return row


def are_keys(tags: Sequence[str]) -> bool:
    """Whether they are the letters of options."""
    return bool(tags) and all(len(tag) == 1 and tag.isupper() for tag in tags)


def find_options(task: Task, row: Row) -> Options | None:
    """The options of a multiple-choice row."""
    values = {name: field_value(row, name) for name in task.input_fields}
    if task.conversation:
        # The turns are no list of options, but the last of them may hold one.
        values = {name: text_of(turns_in(v)[-1].get("content")) for name, v in values.items()}
    named = [name for name in values if any(word in fold(name) for word in _OPTION_NAMES)]
    # Under `number`, a list with any other name is data to compute with.
    others = [name for name in reversed(values) if _is_choice(task) and name not in named]
    for name in named + others:
        if options := parse_options(name, values[name], task.labels):
            return options
    # A spreadsheet has a column for each option: "A", "B" or "option_a", "option_b".
    columns = {
        name.strip()[-1].upper(): value
        for name, value in values.items()
        if (name in named or len(name.strip()) == 1) and as_text(value)
    }
    if not _is_choice(task):
        return None
    # "A" and "B" with the labels 0 and 1 may as well be two texts to compare.
    are_options = named or (columns.keys() >= {*"ABC"} and len(values) > len(columns))
    return column_options(columns, task.labels if are_options else ())


def _is_choice(task: Task) -> bool:
    return task.metric == "choice" or (task.metric == "set" and are_keys(task.tags))
