"""The messages that an application sends beside its input, and their places in a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import cast

from casebook.prompting.conversation import INSTRUCTING, Turn, content_text, transcript
from casebook.prompting.turns import CLOSING, OPENING
from casebook.schemas.prompt import Message

_EARLIER = "The conversation before this input:"


@dataclass(frozen=True)
class CallerMessages:
    """They are shown to the model, and have no say in which exemplars are picked."""

    system: Sequence[Turn] = ()
    """Its system and developer messages, which follow the instruction."""
    earlier: Sequence[Turn] = ()
    """The turns before the input, which follow the exemplars."""
    input_turn: Turn = field(default_factory=dict)
    """The message that held the input. The prompt's own keeps its `name` and its cache marks."""
    other_tokens: int = 0
    """The length of what is sent after the prompt: later turns, tools and a schema."""

    @property
    def system_text(self) -> str:
        return "\n\n".join(content_text(turn.get("content")) for turn in self.system)

    @property
    def earlier_text(self) -> str:
        """The earlier turns for a prompt that is one text."""
        turns = [turn | {"content": content_text(turn.get("content"))} for turn in self.earlier]
        return f"{_EARLIER}\n{transcript(turns)}" if turns else ""

    def added_to(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        """Puts these among a prompt's messages, whose last user message holds the input."""
        turns = cast(list[Turn], list(messages))
        users = [number for number, turn in enumerate(turns) if turn["role"] == "user"]
        if users:
            at = users[-1]
            turns[at : at + 1] = [*self._earlier_after(turns[:at]), self._as_input(turns[at])]
        elif self.earlier:
            turns += [*self.earlier, {"role": "user", "content": CLOSING}]
        if self.system:
            # Many servers take only one system message, so the caller's join the prompt's own.
            end = len(list(takewhile(lambda turn: turn["role"] in INSTRUCTING, turns)))
            start = max(end - 1, 0)
            role = turns[start]["role"] if end else "system"
            turns[start:end] = [_joined([*turns[start:end], *self.system]) | {"role": role}]
        return cast(tuple[Message, ...], tuple(turns))

    def _earlier_after(self, before: Sequence[Turn]) -> Sequence[Turn]:
        # A greeting straight after the last example's answer would be two turns of one speaker.
        if before and self.earlier and before[-1]["role"] == self.earlier[0]["role"] == "assistant":
            return [{"role": "user", "content": OPENING}, *self.earlier]
        return self.earlier

    def _as_input(self, asked: Turn) -> Turn:
        if marks := _marks(_parts(self.input_turn)):
            asked = asked | {"content": [marks | {"type": "text", "text": asked["content"]}]}
        return self.input_turn | asked


NO_MESSAGES = CallerMessages()


def _joined(turns: Sequence[Turn]) -> Turn:
    """Makes one message of several. It is in parts only if a part is marked, as for a cache."""
    fields = {name: value for turn in turns for name, value in turn.items()}
    parts: list[Turn] = []
    for first, *rest in map(_parts, turns):
        parts += [first | {"text": f"\n\n{first['text']}"} if parts else first, *rest]
    return fields | {"content": parts if _marks(parts) else content_text(parts)}


def _parts(turn: Turn) -> list[Turn]:
    content = turn.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _marks(parts: Sequence[Turn]) -> Turn:
    """What the parts hold beside their text, such as `cache_control`."""
    fields = (field for part in parts for field in part.items())
    return {name: value for name, value in fields if name not in ("type", "text")}
