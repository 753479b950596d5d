"""Gets a reply from a model: retries what may pass, and tells whose fault a failure is."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Generic, Protocol, TypeVar

from app.models.language_model import CallFailed, Fault, LanguageModel, Reply
from app.models.retry import ATTEMPTS, with_retries
from casebook.schemas.prompt import Prompt

Attempt = Callable[[], Awaitable[Reply]]

_OF_THE_PROMPT = (Fault.OVERFLOW, Fault.FILTERED, Fault.OVERSIZED, Fault.MALFORMED)
OF_EITHER = (Fault.UNAVAILABLE, Fault.SETTINGS)
"""The faults that the prompt or the endpoint may have caused."""
FREE_TO_RETRY = (Fault.ADAPTED, Fault.RATE_LIMITED)


class Payer(Protocol):
    """Whoever pays for a call: a job, or a request that is being served."""

    async def send(self, attempt: Attempt, prompt: Prompt) -> Reply:
        """Makes one attempt, when its turn has come and if it may be paid for."""

    async def sleep(self, seconds: float) -> None:
        """Waits before a retry."""

    def is_hopeless(self) -> bool:
        """Whether a failed call is not worth retries that may be billed."""

    def stop(self, failure: CallFailed, has_worked: bool) -> Exception:
        """Ends all calls, after a failure that they would share. Gives the exception to raise."""


PayerT = TypeVar("PayerT", bound=Payer)


class Caller(Generic[PayerT]):
    """Calls one model. Until a call has succeeded they go one at a time, so that a wrong setting
    or an endpoint that is down costs only a few.
    """

    def __init__(
        self, model: LanguageModel, backoff: float, *, has_worked: bool, is_up: bool
    ) -> None:
        """`has_worked` at any time with these settings, and `is_up` as far as we know."""
        self.model = model
        self.has_worked = has_worked
        self._is_up = is_up
        self._backoff = backoff
        self._alone = asyncio.Lock()

    async def call(self, prompt: Prompt, temperature: float, payer: PayerT) -> Reply:
        """Gets the model's reply, with retries.

        Raises `CallFailed` for a failure that is this prompt's alone.
        """
        attempt = partial(self._attempt, prompt, temperature, payer)
        if not self._is_up:
            async with self._alone:
                if not self._is_up:
                    return await self._persist(attempt, payer)
        try:
            return await self._retrying(attempt, payer, FREE_TO_RETRY)
        except CallFailed as failure:
            if failure.fault not in OF_EITHER:
                raise
            # These retries may be billed. One at a time, an outage wastes few of them.
            async with self._alone:
                if payer.is_hopeless():
                    raise
                return await self._persist(attempt, payer)

    async def _persist(self, attempt: Attempt, payer: PayerT) -> Reply:
        """Tries all that may help. If nothing does, the endpoint is taken to be at fault."""
        try:
            return await self._retrying(attempt, payer, ATTEMPTS)
        except CallFailed as failure:
            if failure.fault not in OF_EITHER:
                raise
            raise payer.stop(failure, self.has_worked) from None

    async def _retrying(self, attempt: Attempt, payer: PayerT, faults: Collection[Fault]) -> Reply:
        """Raises `CallFailed` only for what is, or may be, the prompt's fault."""
        try:
            return await with_retries(attempt, self._backoff, faults, payer.sleep)
        except CallFailed as failure:
            is_too_long = failure.fault is Fault.OUTPUT_CAP and self.has_worked
            if is_too_long or failure.fault in (*_OF_THE_PROMPT, *OF_EITHER):
                raise
            raise payer.stop(failure, self.has_worked) from None

    async def _attempt(self, prompt: Prompt, temperature: float, payer: PayerT) -> Reply:
        reply = await payer.send(partial(self.model.complete, prompt, temperature), prompt)
        self._is_up = self.has_worked = True
        return reply
