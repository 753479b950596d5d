"""Settles what a job's tools or schema mean for its task, so that rendering needs no model."""

from collections.abc import Sequence
from typing import Any

from casebook.prompting.expected import gold, working
from casebook.prompting.lookup import find_field
from casebook.prompting.structured import parse_json
from casebook.prompting.tool_calls import dumped, fitting_calls, logged_calls, named_calls
from casebook.schemas.llm import LlmSpec, is_structured
from casebook.schemas.prompt import STRUCTURED_TOKENS, estimate_tokens
from casebook.schemas.task import Structure, Task, Tool
from casebook.schemas.values import Row

_SAMPLE = 1000

Schema = dict[str, Any]


def with_structure(task: Task, llm: LlmSpec, rows: Sequence[Row]) -> Task:
    fields = llm.output_fields
    if not is_structured(fields):
        return task
    sample = rows[:: len(rows) // _SAMPLE + 1]
    longest = max(estimate_tokens(working(task, row) + gold(task, row)) for row in sample)
    structure = Structure(
        **_answer_shape(task, fields, sample),
        prompt_tokens=estimate_tokens(dumped(fields)),
        reply_tokens=STRUCTURED_TOKENS + 2 * longest,
    )
    return task.model_copy(update={"structure": structure})


def _answer_shape(task: Task, fields: dict[str, Any], rows: Sequence[Row]) -> dict[str, Any]:
    answers = [answer for row in rows if (answer := gold(task, row))]
    schemas = _tool_schemas(fields)
    tools = [Tool(name=name, parameters=list(schema)) for name, schema in schemas.items()]
    values = list(map(parse_json, answers))
    if any(named_calls(value, tools) for value in values):
        return {"tools": tools, "answer": "call"}
    if tools and set(answers) & schemas.keys():
        return {"tools": tools, "answer": "name"}

    choice = fields.get("tool_choice")
    chosen = [tool for tool in tools if tool.name == _inside(choice, "function").get("name")]
    tools = chosen or tools
    if len(tools) > 1 and any(logged_calls(task, row, tools) for row in rows):
        return {"tools": tools, "answer": "call"}
    if any(isinstance(value, dict) or fitting_calls(value, tools) for value in values):
        return {"tools": tools}
    if task.extract:
        return {}
    # The answers are plain, such as labels, so one property has to hold them.
    is_forced = len(tools) == 1 and bool(chosen or choice == "required")
    for tool in tools:
        if key := _key(task, schemas[tool.name], is_forced):
            return {"tools": [tool], **key}
    schema = _inside(fields, "response_format", "json_schema", "schema", "properties")
    return _key(task, schema, is_forced=True)


def _tool_schemas(fields: dict[str, Any]) -> dict[str, Schema]:
    """Each tool's properties, by its name. What is malformed is the provider's to refuse."""
    listed = fields.get("tools") if fields.get("tool_choice") != "none" else None
    functions = [_inside(tool, "function") for tool in listed] if isinstance(listed, list) else []
    return {
        function["name"]: _inside(function, "parameters", "properties")
        for function in functions
        if isinstance(function.get("name"), str)
    }


def _key(task: Task, properties: Schema, is_forced: bool) -> dict[str, str]:
    """A tool that the model need not call, such as a search, may not be for the answer at all."""
    labels = task.labels or task.tags
    named = [find_field(properties, task.answer_field), find_field(properties, "answer")]
    listing = [name for name, each in properties.items() if labels and _lists(each, labels)]
    only = list(properties) if is_forced and len(properties) == 1 else []
    key = next(filter(None, [*listing, *named, *only]), None)
    if key is None:
        return {}
    kind = _inside(properties, key).get("type")
    return {"key": key, "key_type": kind if isinstance(kind, str) else "string"}


def _lists(schema: object, labels: list[str]) -> bool:
    options = _inside(schema).get("enum") or _inside(schema, "items").get("enum")
    return isinstance(options, list) and set(labels) <= set(map(str, options))


def _inside(value: object, *path: str) -> dict[str, Any]:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
