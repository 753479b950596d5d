"""Tool turns for models that take them only in part, or not at all."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

Turn = Mapping[str, Any]


def said_in(turn: Turn) -> str:
    """A turn's text, and the arguments of its calls."""
    arguments = [call["function"]["arguments"] for call in turn.get("tool_calls", ())]
    return "\n".join(filter(None, [turn["content"], *arguments]))


def has_user_after_tool(turns: Sequence[Turn]) -> bool:
    return any(map(_is_user_after_tool, pairwise(turns)))


def with_assistant_after_tools(turns: Sequence[Turn]) -> list[Turn]:
    """Only for servers that insist, as a model may learn to say this after every result."""
    spaced = list(turns[:1])
    for pair in pairwise(turns):
        if _is_user_after_tool(pair):
            spaced.append({"role": "assistant", "content": "Done."})
        spaced.append(pair[1])
    return spaced


def without_tools(turns: Sequence[Turn]) -> list[dict[str, str]]:
    """A call is its arguments, and a result is a part of the user's next turn."""
    plain: list[dict[str, str]] = []
    follows_tool = False
    for turn in turns:
        is_tool = turn["role"] == "tool"
        role, text = (
            ("user", f"Tool: {said_in(turn)}") if is_tool else (turn["role"], said_in(turn))
        )
        if follows_tool and role == "user":
            plain[-1]["content"] += f"\n\n{text}"
        else:
            plain.append({"role": role, "content": text})
        follows_tool = is_tool
    return plain


def _is_user_after_tool(pair: tuple[Turn, Turn]) -> bool:
    return [turn["role"] for turn in pair] == ["tool", "user"]
