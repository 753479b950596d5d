"""An input that is a list of turns, in OpenAI's chat shape."""

import json
from collections.abc import Mapping
from typing import Any, TypeGuard

from casebook.errors import Invalid
from casebook.prompting.structured import parse_json

ROLES = ("system", "developer", "user", "assistant", "tool")
INSTRUCTING = ("system", "developer")

Turn = dict[str, Any]


def is_turns(value: object) -> TypeGuard[list[dict[str, object]]]:
    """Whether it has the shape of a chat's messages, whatever their roles are."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and "role" in turn for turn in value)
    )


def turns_in(value: object) -> list[Turn]:
    """A list of turns, or JSON text of one, unchecked. Any other value is one user turn."""
    listed = parse_json(value) if isinstance(value, str) and value.lstrip()[:1] == "[" else value
    return listed if is_turns(listed) else [{"role": "user", "content": value}]


def check_turns(value: object, param: str) -> None:
    """Refuse what could not be shown as turns. `param` is where the request holds the value."""
    if isinstance(value, list | dict) and not is_turns(value):
        message = f'`{param}` must be text, or a list of turns: [{{"role": …, "content": …}}].'
        raise Invalid("invalid_conversation", message, param)
    for number, turn in enumerate(turns_in(value)):
        place, content = f"{param}.{number}", turn.get("content")
        if turn["role"] not in ROLES:
            role = text_of(turn["role"])[:40]
            message = f"`{place}` has the unknown role {role!r}. Use one of {', '.join(ROLES)}."
            raise Invalid("unknown_role", message, f"{place}.role")
        if not is_all_text(content):
            message = f"The content of `{place}` must be a string, or a list of text parts."
            raise Invalid("input_not_text", message, f"{place}.content")
        if turn.get("tool_calls") and not calls_of(turn):
            message = f"Each of `{place}.tool_calls` needs a `function` with a `name`."
            raise Invalid("invalid_conversation", message, f"{place}.tool_calls")


def transcript(value: object) -> str:
    """The turns as text, a speaker to a line. Any value has one, so that it can be reported."""
    return "\n".join(line for turn in turns_in(value) for line in _lines(turn))


def text_of(content: object) -> str:
    """A turn's content: text, null or a list of parts. Anything else is shown as JSON."""
    if isinstance(content, list) and all(map(_is_text_part, content)):
        return "".join(part["text"] for part in content)
    if content is None or isinstance(content, str):
        return content or ""
    return json.dumps(content, ensure_ascii=False)


def content_text(content: object) -> str:
    """A message's content may be a string, null, or a list of parts of which some are text."""
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, dict))
        texts = (part.get("text") for part in parts if part.get("type", "text") == "text")
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def is_all_text(content: object) -> bool:
    """Whether a message's content has no part of another kind, such as an image."""
    return not isinstance(content, list) or all(map(_is_text_part, content))


def calls_of(turn: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A turn's tool calls, or none if they are not in OpenAI's shape."""
    calls = turn.get("tool_calls")
    return calls if isinstance(calls, list) and all(map(_is_call, calls)) else []


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _is_call(call: object) -> bool:
    function = call.get("function") if isinstance(call, dict) else None
    return isinstance(function, dict) and isinstance(function.get("name"), str)


def _lines(turn: Turn) -> list[str]:
    speaker, text = text_of(turn["role"]).capitalize(), text_of(turn.get("content"))
    functions = [call["function"] for call in calls_of(turn)]
    lines = [f"{speaker} calls {f['name']}: {text_of(f.get('arguments'))}" for f in functions]
    if text or not lines:
        lines.insert(0, f"{speaker}: {text}")
    # Only a speaker starts a line, so that no text can pass for another turn.
    return ["\n  ".join(line.splitlines()) for line in lines]
