"""The `langchain` export: a prompt template as `langchain_core.load.dumpd` writes one."""

from typing import Any

from app.domain.result import Result
from app.domain.task import Task
from app.serving.exports.template import exported, omission, template, variables

_MESSAGE_CLASSES = {"system": "SystemMessage", "user": "HumanMessage", "assistant": "AIMessage"}


def langchain_prompt(task: Task, result: Result) -> dict[str, Any]:
    *fixed, query = exported(task, result).prompt.messages
    names = dict(zip(task.input_fields, variables(task.input_fields), strict=True))
    slots = {field: f"{{{name}}}" for field, name in names.items()}
    # Pairs, since LangChain reads any object with a key "lc" as one of its own.
    metadata = {"variables": [list(pair) for pair in names.items()], "omission": omission(result)}
    inputs = {"input_variables": sorted(names.values())}
    text = {**inputs, "template": template(query["content"], _escaped, slots)}
    if task.format == "text":
        return _object("prompts.prompt.PromptTemplate", **text, metadata=metadata)
    # Plain messages are never formatted, so the exemplars need no escaping.
    messages = [
        _object(f"schema.messages.{_MESSAGE_CLASSES[turn['role']]}", content=turn["content"])
        for turn in fixed
    ]
    asked = _object("prompts.prompt.PromptTemplate", **text)
    messages.append(_object("prompts.chat.HumanMessagePromptTemplate", prompt=asked))
    return _object(
        "prompts.chat.ChatPromptTemplate", **inputs, messages=messages, metadata=metadata
    )


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _object(path: str, **kwargs: object) -> dict[str, Any]:
    return {"lc": 1, "type": "constructor", "id": ["langchain", *path.split(".")], "kwargs": kwargs}
