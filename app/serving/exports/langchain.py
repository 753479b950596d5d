"""The `langchain` export: a prompt template as `langchain_core.load.dumpd` writes one."""

from typing import Any

from app.serving.exports.template import (
    SYSTEM_TURN,
    FixedPrompt,
    slot_fields,
    takes_turns,
    template,
    usage,
    variables,
)
from casebook.schemas.prompt import Message

_MESSAGE_CLASSES = {
    "system": "SystemMessage",
    "user": "HumanMessage",
    "assistant": "AIMessage",
    "tool": "ToolMessage",
}
_TURNS = f"The input is a conversation. Give it as a list of messages. {SYSTEM_TURN}"
_FIELDS = 'Bind the tools or schema to the model: `model.bind(**prompt.metadata["extra_body"])`.'


def langchain_prompt(export: FixedPrompt) -> dict[str, Any]:
    task, extra_body = export.task, export.extra_body
    *fixed, query = export.with_slots().messages
    names = dict(zip(slot_fields(task), variables(slot_fields(task)), strict=True))
    slots = {field: f"{{{name}}}" for field, name in names.items()}
    # Pairs, since LangChain reads any object with a key "lc" as one of its own.
    pairs = [list(pair) for pair in names.items()]
    metadata: dict[str, object] = {"variables": pairs, "omission": export.omission}
    if note := usage(task, with_turns=_TURNS, with_fields=_FIELDS if extra_body else None):
        metadata["usage"] = note
    if extra_body:
        metadata["extra_body"] = extra_body
    inputs = {"input_variables": sorted(names.values())}
    text = {**inputs, "template": template(query["content"], _escaped, slots)}
    if task.format == "text":
        return _object("prompts.prompt.PromptTemplate", **text, metadata=metadata)
    if takes_turns(task):
        (name,) = names.values()
        last = _object("prompts.chat.MessagesPlaceholder", variable_name=name)
    else:
        asked = _object("prompts.prompt.PromptTemplate", **text)
        last = _object("prompts.chat.HumanMessagePromptTemplate", prompt=asked)
    messages = [*map(_message, fixed), last]
    return _object(
        "prompts.chat.ChatPromptTemplate", **inputs, messages=messages, metadata=metadata
    )


def _message(turn: Message) -> dict[str, Any]:
    """Plain messages are never formatted, so the exemplars need no escaping."""
    fields = {name: value for name, value in turn.items() if name in ("name", "tool_call_id")}
    if "tool_calls" in turn:
        # In OpenAI's shape the arguments are text, so no key of theirs is taken for LangChain's.
        fields["additional_kwargs"] = {"tool_calls": turn["tool_calls"]}
    kind = _MESSAGE_CLASSES[turn["role"]]
    return _object(f"schema.messages.{kind}", content=turn["content"] or "", **fields)


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _object(path: str, **kwargs: object) -> dict[str, Any]:
    return {"lc": 1, "type": "constructor", "id": ["langchain", *path.split(".")], "kwargs": kwargs}
