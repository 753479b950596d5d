"""Warnings about what was inferred, where the caller may have meant otherwise."""

from collections.abc import Sequence

from app.datasets import names
from app.datasets.inference.answer_lists import list_warnings
from app.datasets.inference.guesses import only_value
from app.datasets.layouts.label_studio import is_label_studio
from app.datasets.layouts.paths import field_names, is_empty, paths_in
from app.datasets.sampling import sample
from app.datasets.values import listed, quoted
from casebook.prompting.expected import gold
from casebook.prompting.lookup import as_text, field_value
from casebook.prompting.structured import parse_json
from casebook.prompting.tool_calls import fitting_calls
from casebook.schemas.task import Task, TaskSpec, Tool
from casebook.schemas.values import Notice, Row


def task_warnings(spec: TaskSpec, task: Task, rows: Sequence[Row]) -> list[Notice]:
    return [
        *list_warnings(spec, task, rows),
        *_passed_over(spec, task, rows),
        *_constant_answer(task, rows),
        *_tools(task, rows),
    ]


def _constant_answer(task: Task, rows: Sequence[Row]) -> list[Notice]:
    if (value := only_value(task.answer_field, rows)) is None:
        return []
    message = (
        f"The answer is the same in every row, {quoted(value)}, so a prompt that always gives it "
        "scores 100%. Check task.answer_field, or add rows with other answers."
    )
    return [Notice(code="constant_answer", message=message)]


def _passed_over(spec: TaskSpec, task: Task, rows: Sequence[Row]) -> list[Notice]:
    if spec.input_fields is not None:
        return []
    fields = field_names(rows)
    if is_label_studio(fields, rows):
        fields = paths_in("data", rows)
    else:
        filled = {name for row in rows for name, value in row.items() if not is_empty(value)}
        fields = [field for field in fields if field in filled]
    roles = (*task.given_fields, task.answer_field, task.rationale_field, task.group_field)
    used = [f"{name}." for name in roles]
    unused = [
        field
        for field in fields
        if not names.is_row_id(field) and not any(path.startswith(f"{field}.") for path in used)
    ]
    message = (
        f"The input is {listed(task.input_fields)}. The model is not shown these fields, which "
        f"are passed over: {listed(unused)}. To show one, list it in task.input_fields "
        "or, if examples need not show it, in task.context_fields."
    )
    return [Notice(code="fields_passed_over", message=message)] if unused else []


def _unnamed_tools(task: Task, tools: Sequence[Tool], rows: Sequence[Row]) -> list[Notice]:
    values = (parse_json(gold(task, row)) for row in sample(rows))
    if all(fitting_calls(value, tools) for value in values if isinstance(value, dict)):
        return []
    message = (
        "Some answers are arguments that do not tell which tool they are for, so the choice of "
        'tool is not scored. Write each as {"name": …, "arguments": …}.'
    )
    return [Notice(code="tool_names_not_scored", message=message)]


def _tools(task: Task, rows: Sequence[Row]) -> list[Notice]:
    if task.structure and task.structure.answer != "arguments":
        return []
    if task.structure and len(task.structure.tools) > 1:
        return _unnamed_tools(task, task.structure.tools, rows)
    chat = task.answer_field.removesuffix(".answer")
    called = (field_value(row, f"{chat}.-1.tool_calls.0.function.name") for row in sample(rows))
    tools = sorted({as_text(name) for name in called if name})
    message = (
        f"The answers are calls to several tools: {listed(tools)}. Only their arguments are "
        "scored. To score the choice of tool too, set task.answer_field to "
        f"'{chat}.-1.tool_calls'."
    )
    return [Notice(code="tool_names_not_scored", message=message)] if len(tools) > 1 else []
