"""Reads the settings of a request to OpenAI's Responses API as those of a chat request.

Casebook holds every request in the chat shape. What is malformed stays, for the model to refuse.
"""

from collections.abc import Mapping
from typing import Any

GROUPED_FIELDS = {
    "response_format": ("text", "format"),
    "verbosity": ("text", "verbosity"),
    "reasoning_effort": ("reasoning", "effort"),
}
"""The chat fields that the Responses API keeps inside another."""


def as_chat_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Tools, a schema, the effort and the cap in their chat shapes. Other fields are unchanged."""
    chat = dict(fields)
    if isinstance(tools := chat.get("tools"), list):
        chat["tools"] = [_nested(tool, "function") for tool in tools]
    if "tool_choice" in chat:
        chat["tool_choice"] = _nested(chat["tool_choice"], "function")
    if "max_output_tokens" in chat:
        chat["max_tokens"] = chat.pop("max_output_tokens")
    for name, (group, member) in GROUPED_FIELDS.items():
        if isinstance(members := chat.get(group), dict) and member in members:
            chat[name] = _nested(members[member], "json_schema")
            chat[group] = {key: value for key, value in members.items() if key != member}
            if not chat[group]:
                del chat[group]
    return chat


def _nested(value: Any, kind: str) -> Any:
    """Puts all but the type under the type's name, as chat does."""
    if not isinstance(value, dict) or value.get("type") != kind or kind in value:
        return value
    inside = {name: each for name, each in value.items() if name != "type" and each is not None}
    return {"type": kind, kind: inside}
