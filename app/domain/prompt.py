"""What is sent to a model, and what comes back."""

from dataclasses import dataclass, field
from typing import Literal

from typing_extensions import TypedDict

from app.domain.task import Format


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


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

    @property
    def tokens(self) -> int:
        """An estimate. The labels in `text` stand in for a chat template's own tokens."""
        return estimate_tokens(self.text)


@dataclass(frozen=True)
class Reply:
    text: str
    """Without any thinking that came before it, and safe to store."""
    prompt_tokens: int
    completion_tokens: int
    estimated: bool = False
    """The server reported no usage, so the counts are ours."""
    cut_off: bool = False
    """The output cap ended it."""
    prompt_cut: bool = False
    """The server counted so few prompt tokens that it seems to have dropped some."""
    unmasked: str | None = field(default=None, repr=False)
    """As the model wrote it, if `text` has a secret masked. To be scored, and never kept."""


def estimate_tokens(text: str) -> int:
    """A count for any tokenizer: about 4 bytes of prose make a token, and a digit can be one."""
    digits = sum(map(text.count, "0123456789"))
    return -(-(len(text.encode()) - digits) // 4) + -(-digits // 2)
