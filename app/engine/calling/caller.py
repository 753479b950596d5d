"""Calls one model for a job, and decides what each failure means for the job."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from functools import partial

from app.engine.calling.ledger import Ledger, Stage
from app.engine.calling.stop_signal import Outage, Stop, StopSignal
from app.engine.calling.throttle import Throttle
from app.models.language_model import CallFailed, Fault, LanguageModel, Reply
from app.models.retry import ATTEMPTS, LONGEST_WAIT, with_retries
from casebook.schemas.job import Usage
from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Prompt
from casebook.schemas.values import Notice

Attempt = Callable[[], Awaitable[Reply]]

_OF_THE_PROMPT = (Fault.OVERFLOW, Fault.FILTERED, Fault.OVERSIZED)
_OF_EITHER = (Fault.UNAVAILABLE, Fault.SETTINGS)
"""Of the prompt or of the endpoint: a plain prompt, sent as a canary, tells which."""
_CHEAP_TO_RETRY = (Fault.ADAPTED, Fault.RATE_LIMITED)


class Caller:
    """Until a call has succeeded, calls go one at a time. So the probe is a call that was needed
    anyway, and a wrong setting or an endpoint that is still down costs only a few.
    """

    def __init__(
        self,
        model: LanguageModel,
        llm: LlmSpec,
        ledger: Ledger,
        signal: StopSignal,
        throttle: Throttle,
        *,
        canary: Callable[[], Prompt],
        backoff: float,
        has_worked: bool,
        in_doubt: bool,
    ) -> None:
        self.model = model
        self.llm = llm
        self.has_worked = has_worked
        self._ledger = ledger
        self._signal = signal
        self._canary = canary
        self._backoff = backoff
        self._in_doubt = has_worked and in_doubt
        self._proven = has_worked and not in_doubt
        self._throttle = throttle
        self._alone = asyncio.Lock()

    async def call(
        self,
        prompt: Prompt,
        temperature: float,
        stage: Stage,
        keep: Callable[[Reply | CallFailed], Awaitable[None]],
        is_hopeless: Callable[[], bool],
    ) -> None:
        """Hand `keep` the reply, or a failure that is this prompt's alone.

        The slot is held until then, so that a crash loses no more replies than there are slots.
        A failure is not looked into if the prompt `is_hopeless`, going by others like it.
        """
        attempt = partial(self._attempt, prompt, temperature, stage)
        async with self._throttle.slots:
            outcome: Reply | CallFailed
            try:
                outcome = await self._call(attempt, stage, is_hopeless)
            except CallFailed as failure:
                outcome = failure
            await keep(outcome)

    def usage_of(self, outcome: Reply | CallFailed) -> Usage:
        return Usage(
            prompt_tokens=outcome.prompt_tokens,
            completion_tokens=outcome.completion_tokens,
            cost=self.llm.cost(outcome.prompt_tokens, outcome.completion_tokens),
            estimated=outcome.estimated,
        )

    async def _call(self, attempt: Attempt, stage: Stage, is_hopeless: Callable[[], bool]) -> Reply:
        if not self._proven:
            async with self._alone:
                if not self._proven:
                    return await self._persist(attempt, stage)
        try:
            return await self._retrying(attempt, _CHEAP_TO_RETRY)
        except CallFailed as failure:
            if failure.fault not in _OF_EITHER:
                raise
            # These retries may be billed. One at a time, an outage wastes few of them.
            async with self._alone:
                if is_hopeless():
                    raise
                return await self._persist(attempt, stage)

    async def _persist(self, attempt: Attempt, stage: Stage) -> Reply:
        # An endpoint that has been down for a whole slice is not worth a whole round of retries.
        still_down = self._in_doubt and not self._proven
        try:
            return await self._retrying(attempt, _CHEAP_TO_RETRY if still_down else ATTEMPTS)
        except CallFailed as failure:
            if failure.fault not in _OF_EITHER:
                raise
        await self.send_canary(stage)
        # The endpoint may have come back only just now.
        return await self._retrying(attempt, ATTEMPTS if still_down else _CHEAP_TO_RETRY)

    async def send_canary(self, stage: Stage) -> None:
        """Ends the slice unless the endpoint answers."""
        attempt = partial(self._attempt, self._canary(), self.llm.temperature_for(1), stage)
        try:
            await self._ledger.settle(self.usage_of(await self._retrying(attempt, _CHEAP_TO_RETRY)))
        except CallFailed as failure:
            if failure.fault in _OF_EITHER:
                raise self._ruling(failure) from None

    async def _retrying(self, attempt: Attempt, faults: Collection[Fault]) -> Reply:
        """Raises `CallFailed` only for what is, or may be, the prompt's fault."""
        try:
            return await with_retries(attempt, self._backoff, faults, self._signal.sleep)
        except CallFailed as failure:
            raise failure if failure.fault in _OF_EITHER else self._ruling(failure) from None

    def _ruling(self, failure: CallFailed) -> Exception:
        """The failure itself if only its prompt is lost. Otherwise it ends the slice."""
        fault, why = failure.fault, Notice(code=failure.fault, message=failure.message)
        if fault in _OF_THE_PROMPT or (fault is Fault.OUTPUT_CAP and self.has_worked):
            return failure
        if fault is Fault.RATE_LIMITED or (fault is Fault.UNAVAILABLE and self.has_worked):
            return self._signal.send(Outage(why))
        # `resume` takes a new key, but no new URL, model or cap.
        curable = self.has_worked or fault in (Fault.KEY, Fault.CREDIT, Fault.UNAVAILABLE)
        return self._signal.send(Stop("paused" if curable else "failed", why))

    async def _attempt(self, prompt: Prompt, temperature: float, stage: Stage) -> Reply:
        async with self._throttle.turn():
            await self._ledger.reserve(stage)
        try:
            reply = await self.model.complete(prompt, temperature)
        except CallFailed as failure:
            if failure.fault in (Fault.UNAVAILABLE, Fault.RATE_LIMITED):
                self._ledger.pace.failed(Notice(code=failure.fault, message=failure.message))
            if failure.retry_after and failure.fault in ATTEMPTS:
                self._obey(failure.retry_after, failure)
            if not failure.billed:
                await self._ledger.give_back(stage)
            elif failure.prompt_tokens or failure.completion_tokens:
                await self._ledger.settle(self.usage_of(failure))
            else:
                # No count came back, but the prompt may have been read and billed.
                cost = self.llm.cost(prompt.tokens, 0)
                await self._ledger.settle(
                    Usage(prompt_tokens=prompt.tokens, cost=cost, estimated=True)
                )
            raise
        self._proven = self.has_worked = True
        self._ledger.pace.answered()
        return reply

    def _obey(self, wait: float, failure: CallFailed) -> None:
        """The server's wait holds for the whole job. A long one is spent without a worker."""
        self._signal.keep_quiet(wait)
        if wait > LONGEST_WAIT:
            self._signal.send(Outage(Notice(code=failure.fault, message=failure.message)))
