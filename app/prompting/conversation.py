"""An input that is a list of turns, in OpenAI's chat shape."""

import json
from typing import Any, TypeGuard

ROLES = ("system", "developer", "user", "assistant", "tool")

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
    listed = _parsed(value) if isinstance(value, str) and value.lstrip()[:1] == "[" else value
    return listed if is_turns(listed) else [{"role": "user", "content": value}]


def transcript(value: object) -> str:
    """The turns as text, a speaker to a line. Any value has one, so that it can be reported."""
    return "\n".join(line for turn in turns_in(value) for line in _lines(turn))


def text_of(content: object) -> str:
    """A turn's content: text, null or a list of parts. Anything else is shown as JSON."""
    if isinstance(content, list) and all(map(_is_text_part, content)):
        return "\n".join(part["text"] for part in content)
    if content is None or isinstance(content, str):
        return content or ""
    return json.dumps(content, ensure_ascii=False)


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _lines(turn: Turn) -> list[str]:
    speaker, text = str(turn["role"]).capitalize(), text_of(turn.get("content"))
    calls = turn.get("tool_calls")
    lines = [f"{speaker} calls {_call(call)}" for call in calls] if isinstance(calls, list) else []
    if text or not lines:
        lines.insert(0, f"{speaker}: {text}")
    # Only a speaker starts a line, so that no text can pass for another turn.
    return ["\n  ".join(line.splitlines()) for line in lines]


def _call(call: object) -> str:
    match call:
        case {"function": {"name": name} as function}:
            return f"{name}: {text_of(function.get('arguments'))}"
    return f"a tool: {text_of(call)}"


def _parsed(text: str) -> object:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
