"""What is sent to a model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from casebook.schemas.task import Format

STRUCTURED_TOKENS = 512
"""The least output cap for a tool call or a schema's object, which is of no use cut short."""

ToolCall = dict[str, Any]


class Message(TypedDict):
    """A turn in OpenAI's shape. `content` is null only beside `tool_calls`."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | None
    name: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    reasoning_content: NotRequired[str]


@dataclass(frozen=True)
class Opening:
    """How much of a prompt's start is meant: some messages, or a part of a text prompt's one."""

    turns: int = 0
    characters: int = 0


@dataclass(frozen=True)
class Prompt:
    """One question to a model, in both of the forms that endpoints take."""

    messages: tuple[Message, ...]
    """For chat endpoints. In the `text` format this is one user message that holds `text`."""
    text: str
    """For base models. The query comes last, so that prompts of one subset share a prefix."""
    format: Format
    stop: tuple[str, ...]
    """Where a model that continues `text` has finished its answer."""
    reply_tokens: int
    """The output cap that an answer needs, for callers who set none."""
    known: tuple[str, ...] = ()
    """Never sent. Data that an honest reply may repeat, so that it is not taken for a secret."""
    schema_tokens: int = 0
    """What the tools and the schema that go with it add to its length."""
    free_text: bool = False
    """It is not the task's own question, so it goes without the task's tools and schema."""
    fixed: Opening = field(default=Opening(), compare=False)
    """The part that is the same for every input, and so is worth caching."""
    has_answered: Callable[[str], bool] | None = field(default=None, compare=False)
    """Whether a reply that the cap ended had given its answer. None if no answer will be read."""

    @property
    def tokens(self) -> int:
        """An estimate. The labels in `text` stand in for a chat template's own tokens."""
        return estimate_tokens(self.text) + self.schema_tokens


def estimate_tokens(text: str) -> int:
    """A count for any tokenizer: about 4 bytes of prose make a token, and a digit can be one."""
    encoded = text.encode()
    others = len(encoded.translate(None, b"0123456789"))
    return ceil(others / 4) + ceil((len(encoded) - others) / 2)
