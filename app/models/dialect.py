"""What one server accepts, and the request bodies that follow from it."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.models.tool_turns import with_assistant_after_tools
from casebook._domain.values import Value

Body = dict[str, Any]

CAP_FIELDS = ("max_tokens", "max_completion_tokens")
"""In the order tried: a server that does not know the newer name may ignore it silently."""
SYSTEM_ROLE = "system"
USER_AFTER_TOOL = "user_after_tool"


class Dialect(Value):
    """Learnt from replies, and kept with the job."""

    refused: tuple[str, ...] = ()
    """Request fields that the server does not take, `system` if it has no such role, and
    `user_after_tool` if the assistant must speak between those two."""
    output_cap: int = 0
    """The cap under which the model finishes thinking."""
    uncapped: bool = False
    """That cap was refused, and sending none worked."""
    thinks_untagged: bool = False
    """Thinking comes with no opening tag, so a reply that lacks the closing one is no answer."""

    def without(self, *names: str) -> "Dialect":
        return self.model_copy(update={"refused": tuple(sorted({*self.refused, *names}))})

    def with_cap(self, cap: int | None) -> "Dialect":
        return self.model_copy(update={"output_cap": cap or self.output_cap, "uncapped": not cap})

    def translate(self, body: Body) -> Body:
        """`body` as this server takes it."""
        spoken = {name: value for name, value in body.items() if value is not None}
        old_name, new_name = CAP_FIELDS
        if old_name in self.refused and old_name in spoken:
            spoken.setdefault(new_name, spoken[old_name])
        if SYSTEM_ROLE in self.refused and "messages" in spoken:
            spoken["messages"] = _fold_system(spoken["messages"])
        if USER_AFTER_TOOL in self.refused and "messages" in spoken:
            spoken["messages"] = with_assistant_after_tools(spoken["messages"])
        return {name: value for name, value in spoken.items() if name not in self.refused}


def _fold_system(messages: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Move the instructions to the start of the first turn."""
    turns = [message for message in messages if message["role"] != SYSTEM_ROLE]
    instructions = [message for message in messages if message["role"] == SYSTEM_ROLE]
    if not instructions:
        return turns
    first = [turn for turn in turns[:1] if turn["role"] == "user"]
    texts = (content_text(message.get("content")) for message in instructions + first)
    return [{"role": "user", "content": "\n\n".join(texts)}, *turns[len(first) :]]


def content_text(content: object) -> str:
    """A message's content may be a string, null, or a list of parts of which some are text."""
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, dict))
        texts = (part.get("text") for part in parts if part.get("type", "text") == "text")
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""
