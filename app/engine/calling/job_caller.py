"""Calls one model for a job: pays from its ledger, and decides what each failure means for it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from app.answering.caller import FREE_TO_RETRY, OF_EITHER, Attempt, Caller
from app.engine.calling.ledger import Ledger
from app.engine.calling.stop_signal import Outage, Stop, StopSignal
from app.engine.calling.throttle import Throttle
from app.engine.calling.worst_case import WorstCase
from app.models.language_model import CallFailed, Fault, LanguageModel, Reply
from app.models.retry import ATTEMPTS, LONGEST_WAIT
from app.planning.budget import Stage
from app.planning.spending import Reservation
from app.store.leases import Charge
from casebook.schemas.job import JobError, Spend
from casebook.schemas.llm import FREE, LlmSpec, Price, Role
from casebook.schemas.prompt import Prompt


@dataclass
class JobPayer:
    """Pays for one call from a stage's part of the budget."""

    ledger: Ledger
    signal: StopSignal
    throttle: Throttle
    role: Role
    llm: LlmSpec
    worst_case: WorstCase
    stage: Stage
    is_hopeless: Callable[[], bool]
    reserved: Reservation = field(init=False)
    """For its last attempt. After a reply, it is held until that is stored."""
    seconds: float = field(init=False)
    """How long the attempt that was answered took."""

    async def send(self, attempt: Attempt, prompt: Prompt) -> Reply:
        async with self.throttle.turn():
            cap = await self._reserve(prompt)
        sent_at = time.monotonic()
        try:
            reply = await attempt()
        except CallFailed as failure:
            self.worst_case.learn(prompt, cap, failure)
            await self._account_for(failure, prompt)
            raise
        self.seconds = time.monotonic() - sent_at
        self.worst_case.learn(prompt, cap, reply)
        self.ledger.pace.answered()
        return reply

    async def sleep(self, seconds: float) -> None:
        await self.signal.sleep(seconds)

    def stop(self, failure: CallFailed, has_worked: bool) -> Exception:
        """Ends the slice: the job waits, is paused, or fails."""
        fault = failure.fault
        if fault is Fault.RATE_LIMITED or (fault is Fault.UNAVAILABLE and has_worked):
            return self.signal.send(Outage(self._error(failure)))
        # `resume` takes a new key, but no new URL, model or cap.
        curable = has_worked or fault in (Fault.KEY, Fault.CREDIT, Fault.UNAVAILABLE)
        return self.signal.send(Stop("paused" if curable else "failed", self._error(failure)))

    def charge_for(self, outcome: Reply | CallFailed) -> Charge:
        """What the last attempt used, in the place of its worst case."""
        read, written = outcome.prompt_tokens, outcome.completion_tokens
        cost = self._price.cost(read, written, outcome.cached_tokens, outcome.cache_write_tokens)
        used = Spend(prompt_tokens=read, completion_tokens=written, cost=cost)
        return Charge(used, self.reserved.worst, outcome.estimated)

    @property
    def _price(self) -> Price:
        """The model's price, or zero if it is unknown.

        The job then shows no cost, and has no cap on it.
        """
        return self.llm.price or FREE

    async def _reserve(self, prompt: Prompt) -> int:
        """Reserves the worst case under the output cap that will be sent, and gives that cap."""
        each = self.ledger.allocation[self.stage].each
        expected = self._spend(prompt.tokens, each.completion_tokens // max(each.calls, 1))
        cap = self.worst_case.output_cap(prompt)
        while True:
            worst = self.worst_case.of(prompt, cap, self._price)
            self.reserved = Reservation(self.stage, worst, expected)
            await self.ledger.reserve(self.reserved)
            # Another call may have raised the cap while this one waited.
            reserved_cap, cap = cap, self.worst_case.output_cap(prompt)
            if cap <= reserved_cap:
                return cap
            await self.ledger.give_back(self.reserved)

    def _spend(self, read: int, written: int) -> Spend:
        cost = self._price.cost(read, written)
        return Spend(prompt_tokens=read, completion_tokens=written, cost=cost)

    def _error(self, failure: CallFailed) -> JobError:
        message = failure.message
        if self.role != "llm":
            # A client does not know its role, so its advice is about `llm`'s fields.
            advice = message.replace("`llm.", f"`{self.role}.")
            message = f"`{self.role}` ({self.llm.model}): {advice}"
        return JobError(code=failure.fault, message=message, role=self.role)

    async def _account_for(self, failure: CallFailed, prompt: Prompt) -> None:
        if failure.fault in (Fault.UNAVAILABLE, Fault.RATE_LIMITED):
            self.ledger.pace.failed(failure.notice)
        if failure.retry_after and failure.fault in ATTEMPTS:
            # The server's wait holds for the whole job. A long one is spent without a worker.
            self.signal.keep_quiet(failure.retry_after)
            if failure.retry_after > LONGEST_WAIT:
                self.signal.send(Outage(self._error(failure)))
        if not failure.billed:
            await self.ledger.give_back(self.reserved)
        elif failure.prompt_tokens or failure.completion_tokens:
            await self.ledger.write_off(self.reserved, self.charge_for(failure))
        else:
            # No count came back. The prompt is taken to be billed, and the rest stays reserved.
            read = self._spend(prompt.tokens, 0)
            await self.ledger.write_off(self.reserved, Charge(read, read, estimated=True))


class JobCaller(Caller[JobPayer]):
    """Calls a model for a job, which must not stop for one bad prompt.

    Before it blames the endpoint for a failure, it tests the endpoint with a plain prompt.
    """

    def __init__(
        self,
        model: LanguageModel,
        backoff: float,
        *,
        plain_prompt: Callable[[], Prompt],
        has_worked: bool,
        in_doubt: bool,
    ) -> None:
        """`in_doubt` says that the endpoint may be down, though it has worked."""
        super().__init__(model, backoff, has_worked=has_worked, is_up=has_worked and not in_doubt)
        self.worst_case = WorstCase(model)
        self._plain_prompt = plain_prompt
        self._was_in_doubt = has_worked and in_doubt

    async def test_endpoint(self, payer: JobPayer) -> None:
        """Sends a plain prompt, and ends the slice unless the endpoint answers."""
        attempt = partial(self._attempt, self._plain_prompt(), payer.llm.temperature_for(1), payer)
        try:
            reply = await self._retrying(attempt, payer, FREE_TO_RETRY)
        except CallFailed as failure:
            if failure.fault in OF_EITHER:
                raise payer.stop(failure, self.has_worked) from None
        else:
            await payer.ledger.write_off(payer.reserved, payer.charge_for(reply))

    async def _persist(self, attempt: Attempt, payer: JobPayer) -> Reply:
        # An endpoint that has been down for a whole slice is not worth a whole round of retries.
        still_down = self._was_in_doubt and not self._is_up
        try:
            return await self._retrying(attempt, payer, FREE_TO_RETRY if still_down else ATTEMPTS)
        except CallFailed as failure:
            if failure.fault not in OF_EITHER:
                raise
        await self.test_endpoint(payer)
        # The endpoint may have come back only just now.
        return await self._retrying(attempt, payer, ATTEMPTS if still_down else FREE_TO_RETRY)
