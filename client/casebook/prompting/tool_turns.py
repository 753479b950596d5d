"""Tool turns for models that take them only in part, or not at all."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from casebook.prompting.conversation import calls_of, content_text, text_of

Turn = Mapping[str, Any]

THINKING = "reasoning_content"
"""The field of an assistant turn in which DeepSeek wants its thinking back."""
SIGNATURE = "extra_content"
"""The field of a tool call in which Gemini wants its signature back."""
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""Google's placeholder, for a call that its model did not make."""


def said_in(turn: Turn) -> str:
    """A turn's text, and the arguments of its calls."""
    arguments = [text_of(call["function"].get("arguments")) for call in calls_of(turn)]
    return "\n".join(filter(None, [content_text(turn.get("content")), *arguments]))


def has_user_after_tool(turns: Sequence[Turn]) -> bool:
    return any(map(_is_user_after_tool, pairwise(turns)))


def with_assistant_after_tools(turns: Sequence[Turn]) -> list[Turn]:
    """Puts an assistant's turn between a tool's and a user's.

    Only for servers that insist, as a model may learn to say this after every result.
    """
    spaced = list(turns[:1])
    for pair in pairwise(turns):
        if _is_user_after_tool(pair):
            spaced.append({"role": "assistant", "content": "Done."})
        spaced.append(pair[1])
    return spaced


def with_thinking(turns: Sequence[Turn]) -> list[Turn]:
    """Gives every assistant's turn some thinking.

    Some servers take an empty string for none, so the placeholder is a space.
    """
    return [
        {**turn, THINKING: turn.get(THINKING) or " "} if turn["role"] == "assistant" else turn
        for turn in turns
    ]


def without_thinking(turns: Sequence[Turn]) -> list[Turn]:
    return [_without(turn, THINKING) for turn in turns]


def with_signatures(turns: Sequence[Turn]) -> list[Turn]:
    return _changing_calls(turns, lambda call: {SIGNATURE: _NO_SIGNATURE, **call})


def without_signatures(turns: Sequence[Turn]) -> list[Turn]:
    return _changing_calls(turns, lambda call: _without(call, SIGNATURE))


def without_tools(turns: Sequence[Turn]) -> list[dict[str, str]]:
    """Writes tool turns as plain ones.

    A call is its arguments, and a result is a part of the user's next turn.
    """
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


def _changing_calls(turns: Sequence[Turn], change: Callable[[Turn], Turn]) -> list[Turn]:
    def changed(turn: Turn) -> Turn:
        if not isinstance(calls := turn.get("tool_calls"), list):
            return turn
        return {**turn, "tool_calls": [change(c) if isinstance(c, dict) else c for c in calls]}

    return list(map(changed, turns))


def _without(fields: Turn, unwanted: str) -> Turn:
    return {name: value for name, value in fields.items() if name != unwanted}


def _is_user_after_tool(pair: tuple[Turn, Turn]) -> bool:
    return [turn["role"] for turn in pair] == ["tool", "user"]
