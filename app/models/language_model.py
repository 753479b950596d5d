"""The one protocol behind which every language model stands."""

import asyncio
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from casebook.schemas.prompt import Prompt
from casebook.schemas.values import Notice


@dataclass(frozen=True)
class Reply:
    text: str
    """Without any thinking that came before it, and safe to store. Tool calls are JSON here."""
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
    cached_tokens: int = 0
    """Those of `prompt_tokens` that were read from the provider's cache."""
    cache_write_tokens: int = 0
    """Those that were written to it."""


async def has_answered(prompt: Prompt, reply: Reply) -> bool:
    """Whether a reply that the cap ended is known to hold its answer."""
    if not (prompt.has_answered and reply.text):
        return False
    # A caller's pattern or a formula could hold up the event loop.
    return await asyncio.to_thread(prompt.has_answered, reply.text)


class Fault(StrEnum):
    """Why a call failed, by what the caller can do about it."""

    ADAPTED = "settings_adapted"
    """The server wants other settings, and the client has switched to them. Call again now."""
    RATE_LIMITED = "rate_limited"
    UNAVAILABLE = "endpoint_unavailable"
    """Unreachable, timed out or broken for now."""
    CREDIT = "out_of_credit"
    KEY = "key_refused"
    SETTINGS = "endpoint_refused"
    """A wrong URL, model or parameter. Every other call would fail too."""
    OUTPUT_CAP = "output_cap"
    """The cap ran out before any answer, and may not be raised."""
    OVERFLOW = "context_overflow"
    FILTERED = "content_filtered"
    OVERSIZED = "reply_too_large"
    MALFORMED = "malformed_reply"
    """The model wrote a tool call or JSON that its server could not read."""


class CallFailed(Exception):
    """One attempt failed. `message` quotes the endpoint, and holds no secret."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        billed: bool,
        retry_after: float | None = None,
        status: int | None = None,
        prompt_tokens: int = 0,
        completion_tokens: int = 0,
        cached_tokens: int = 0,
        cache_write_tokens: int = 0,
        estimated: bool = False,
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.message = message
        self.billed = billed
        """False only if it was never sent, or was refused with a 4xx."""
        self.retry_after = retry_after
        self.status = status
        self.prompt_tokens = prompt_tokens
        self.completion_tokens = completion_tokens
        self.cached_tokens = cached_tokens
        self.cache_write_tokens = cache_write_tokens
        self.estimated = estimated

    @property
    def notice(self) -> Notice:
        return Notice(code=self.fault, message=self.message)


class LanguageModel(Protocol):
    async def complete(self, prompt: Prompt, temperature: float) -> Reply:
        """Make exactly one attempt, so that the caller can count it. Raises `CallFailed`."""

    def output_cap(self, prompt: Prompt) -> int:
        """The most tokens that `complete` would let it write now. Raises `CallFailed`."""

    async def aclose(self) -> None: ...
