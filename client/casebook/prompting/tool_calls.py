"""Answers that a tool call or a schema's object holds, as a row has them."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from casebook.prompting.lookup import field_value
from casebook.prompting.structured import parse_json
from casebook.prompting.tags import split_tags
from casebook.schemas.task import Structure, Task, Tool
from casebook.schemas.values import Row

_ARGUMENTS = ("arguments", "parameters", "args", "input")
"""As OpenAI, Llama, LangChain and Anthropic call them."""


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


def named_calls(value: object, tools: Sequence[Tool]) -> list[Call]:
    """The calls in a value that names its tools: one call, a list, or an assistant's turn."""
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"]
    calls = [_named(each, tools) for each in (value if isinstance(value, list) else [value])]
    return list(filter(None, calls)) if all(calls) else []


def fitting_calls(value: object, tools: Sequence[Tool]) -> list[Call]:
    """The calls in a value of bare arguments: of the only tool, or of the one that they fit."""
    if isinstance(value, dict) and len(tools) == 1:
        return [Call(tools[0].name, value)]
    calls = [_fitting(each, tools) for each in (value if isinstance(value, list) else [value])]
    return list(filter(None, calls)) if all(calls) else []


def plain_answer(task: Task, row: Row, answer: str) -> str:
    """A row's answer in the one shape that replies are read in. A call's id is no part of it."""
    if task.structure is None or task.structure.key:
        return answer
    value = parse_json(answer)
    calls = named_calls(value, task.structure.tools)
    if not calls and task.structure.answer == "call":
        calls = logged_calls(task, row, task.structure.tools)
    calls = calls or fitting_calls(value, task.structure.tools)
    return as_answer(calls, task.structure) if calls else answer


def shaped_answer(task: Task, answer: str) -> str:
    """A row's answer as the model has to write it: in an object, if the schema has a key for it."""
    structure = task.structure
    if structure is None or structure.key is None:
        return answer
    value: object = answer
    if structure.key_type == "array" and task.is_set:
        value = split_tags(answer, task.tags)
    elif structure.key_type != "string":
        spelt = answer.lower() if structure.key_type == "boolean" else answer
        value = answer if (parsed := parse_json(spelt)) is None else parsed
    return dumped({structure.key: value})


def calls_for(task: Task, row: Row, answer: str) -> list[Call]:
    """The calls that give a row's answer, or none if it is to be given as text."""
    if task.structure is None:
        return []
    written = parse_json(shaped_answer(task, answer))
    return logged_calls(task, row, task.structure.tools) or calls_in(written, task.structure)


def logged_calls(task: Task, row: Row, tools: Sequence[Tool]) -> list[Call]:
    """The calls in a logged chat's last turn. It names the tools, where the answer does not."""
    chat, _, part = task.answer_field.rpartition(".")
    return named_calls(field_value(row, f"{chat}.-1"), tools) if part == "answer" else []


def dumped(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def calls_in(value: object, structure: Structure) -> list[Call]:
    """The calls in a JSON value, whether it names their tools or not."""
    return named_calls(value, structure.tools) or fitting_calls(value, structure.tools)


def as_answer(calls: list[Call], structure: Structure) -> str:
    """Writes calls in the shape that the rows' answers have."""
    if structure.answer == "name":
        return ", ".join(dict.fromkeys(call.name for call in calls))
    listed = [call._asdict() if structure.answer == "call" else call.arguments for call in calls]
    return dumped(listed[0] if len(listed) == 1 else listed)


def _named(value: object, tools: Sequence[Tool]) -> Call | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not any(tool.name == value.get("name") for tool in tools):
        return None
    arguments = next((value[key] for key in _ARGUMENTS if key in value), None)
    if isinstance(arguments, str):
        arguments = parse_json(arguments or "{}")
    return Call(value["name"], arguments) if isinstance(arguments, dict) else None


def _fitting(value: object, tools: Sequence[Tool]) -> Call | None:
    if not isinstance(value, dict):
        return None
    fitting = [tool for tool in tools if value.keys() <= set(tool.parameters)]
    closest = [tool for tool in fitting if len(tool.parameters) == len(value)] or fitting
    # An exemplar that called the wrong tool would teach the model to.
    return Call(closest[0].name, value) if len(closest) == 1 else None
