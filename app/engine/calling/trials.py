"""Runs a job's trials. It pays only for the replies that the job does not have yet."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from app.answering.answers import prompt_to_read, voted
from app.engine.calling.failure_streak import FailureStreak
from app.engine.calling.job_caller import JobCaller, JobPayer
from app.engine.calling.ledger import Ledger, OutOfBudget
from app.engine.calling.model_keys import ROLE_OF, model_key
from app.engine.calling.prompt_growth import PromptGrowth
from app.engine.calling.scorers import Read, Reading, Scorer, Voted, failed
from app.engine.calling.stop_signal import StopSignal
from app.engine.calling.throttle import throttles
from app.models.endpoints import dialect_of
from app.models.language_model import CallFailed, Fault, Reply
from app.planning.budget import SPLIT_OF, Stage
from app.planning.spending import Reservation
from app.store import calls
from app.store.calls import CallKey, CallResult
from app.store.database import Database
from app.store.leases import Charge, PaidCall
from casebook.prompting.compose import Composed
from casebook.schemas.job import Call, Job
from casebook.schemas.llm import COMPARED, ROLES, Role
from casebook.schemas.prompt import Prompt

UNPAID = CallResult(None, None, "budget")
"""Not stored: with a larger budget the trial can still be run."""
_NO_CHARGE = Charge()


class Trials:
    """A trial gets one prompt's answer on one row, and scores it."""

    def __init__(
        self,
        db: Database,
        job: Job,
        callers: Mapping[Role, JobCaller],
        scorer: Scorer,
        ledger: Ledger,
        signal: StopSignal,
        results: dict[CallKey, CallResult],
        dialects: dict[str, Any],
    ) -> None:
        self.results = results
        self._db = db
        self._job = job
        self._task = job.spec.task
        self._llms = job.spec.llms
        self._callers = callers
        self._scorer = scorer
        self._ledger = ledger
        self._signal = signal
        self._dialects = dialects
        self._throttles = throttles(self._llms, signal, called=dialects)
        self._model_keys = {role: model_key(job.spec, role) for role in {*ROLES, *callers}}
        self._compared = _positions_in_compare(self._model_keys)
        self._streak = FailureStreak(results.values(), signal)
        self._growth = {role: PromptGrowth() for role in callers}
        self._running: dict[CallKey, asyncio.Task[CallResult]] = {}

    def under(self, signal: StopSignal) -> "Trials":
        """The same job's trials, whose models' failures send another signal."""
        parts = self._db, self._job, self._callers, self._scorer, self._ledger
        return Trials(*parts, signal, self.results, self._dialects)

    def start(
        self, stage: Stage, asked: Composed, *, role: Role | None = None
    ) -> asyncio.Task[CallResult]:
        """Starts a trial, unless it is under way. Calls go out in the order started.

        It goes to the stage's own model, unless another `role` is given.
        """
        role = role or ROLE_OF[stage]
        key = self._key(stage, role, asked)
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._run(key, stage, role, asked))
        return self._running[key]

    def is_paid(self, stage: Stage, asked: Composed) -> bool:
        """Whether the model's replies for a trial are all stored."""
        key = self._key(stage, ROLE_OF[stage], asked)
        return all(key._replace(sample=n) in self.results for n in range(self._task.samples))

    def results_of(self, stage: Stage) -> dict[CallKey, CallResult]:
        """Those of the stage's model, on the stage's split."""
        wanted = self._model_keys[ROLE_OF[stage]], SPLIT_OF[stage]
        return {key: each for key, each in self.results.items() if (key.model, key.split) == wanted}

    def forget(self, stage: Stage, asked: Composed) -> None:
        """Drops a trial's results from memory. It must not be started again in this slice."""
        key = self._key(stage, ROLE_OF[stage], asked)
        for sample in range(self._task.samples):
            self.results.pop(key._replace(sample=sample), None)

    def _key(self, stage: Stage, role: Role, asked: Composed) -> CallKey:
        model, row = self._model_keys[role], asked.query.number
        is_against = role == "against_llm"
        return CallKey(model, SPLIT_OF[stage], asked.rows, row, asked.wording.name, is_against)

    async def test_endpoint(self, role: Role, stage: Stage) -> None:
        """Pays for one plain call, if the stage can, and ends the slice unless it is answered."""
        role = self._job.spec.playing(role)
        if not self._callers[role].has_worked:
            with suppress(OutOfBudget):
                await self._callers[role].test_endpoint(self._payer(role, stage, lambda: False))
            await self._keep_dialect(role)

    async def drain(self) -> None:
        """Waits for the calls in flight: they are paid for, whatever became of the slice."""
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _run(self, key: CallKey, stage: Stage, role: Role, asked: Composed) -> CallResult:
        """Runs a trial, and never raises.

        A failure sends the stop signal, which whoever awaits this must check.
        """
        try:
            return await self._answer_and_score(key, stage, role, asked)
        except OutOfBudget:
            return UNPAID
        except Exception as error:
            self._signal.send(error)
            return UNPAID
        finally:
            del self._running[key]

    async def _answer_and_score(
        self, key: CallKey, stage: Stage, role: Role, asked: Composed
    ) -> CallResult:
        task, row = asked.task, asked.query.row
        prompt = replace(prompt_to_read(asked), known=(*task.labels, *map(str, row.values())))
        read = partial(self._scorer.read, task, row)
        samples = 1 if key.split == "pool" else task.samples

        def sample(number: int) -> Awaitable[CallResult]:
            return self._call(key._replace(sample=number), stage, role, prompt, read, samples)

        number, winner = await voted(self._task, samples, sample)
        if winner.fault:
            return winner
        of_winner, of_grade = key._replace(sample=number), key._replace(judge=True)
        return await self._scorer.score(
            Voted(
                row,
                winner,
                reply=partial(asyncio.to_thread, calls.reply, self._db, self._job.id, of_winner),
                ask_judge=partial(self._call, of_grade, stage, "judge_llm"),
                keep_grade=partial(self._keep_grade, of_grade),
            )
        )

    async def _call(
        self,
        key: CallKey,
        stage: Stage,
        role: Role,
        prompt: Prompt,
        read: Read,
        samples: int = 1,
    ) -> CallResult:
        if key in self.results:
            return self.results[key]
        role = self._job.spec.playing(role)
        payer = self._payer(role, stage, partial(self._is_hopeless, key))
        temperature = payer.llm.temperature_for(samples)
        reply: Reply | None = None
        # The slot is held until the reply is stored, so a crash loses at most one for each slot.
        async with payer.throttle.slots:
            try:
                reply = await self._callers[role].call(prompt, temperature, payer)
            except CallFailed as failure:
                reading = failed(failure.notice, is_outage=_is_outage(failure))
                call = await self._keep(key, reading)
            else:
                reading = await _read_safely(read, reply) | {"reply": reply.text}
                charge = payer.charge_for(reply)
                reading |= {"seconds": payer.seconds, "cost": payer.llm.price and charge.used.cost}
                call = await self._keep(key, reading, charge, payer.reserved)
            await self._keep_dialect(role)
        await self._warn(call, cut_off=reply is not None and reply.cut_off)
        if reply and not (key.judge or key.wording or key.against):
            await self._watch_for_cuts(role, key, prompt, reply)
        return self.results[key]

    def _payer(self, role: Role, stage: Stage, is_hopeless: Callable[[], bool]) -> JobPayer:
        throttle, llm = self._throttles[role], self._llms[role]
        worst_case = self._callers[role].worst_case
        return JobPayer(
            self._ledger, self._signal, throttle, role, llm, worst_case, stage, is_hopeless
        )

    async def _keep_grade(self, key: CallKey, get: Callable[[], Awaitable[Reading]]) -> CallResult:
        if key not in self.results:
            self._ledger.has_progressed = True
            await self._warn(await self._keep(key, await get()), cut_off=False)
        return self.results[key]

    async def _keep(
        self,
        key: CallKey,
        reading: Reading,
        charge: Charge = _NO_CHARGE,
        reserved: Reservation | None = None,
    ) -> Call:
        tokens = {
            "prompt_tokens": charge.used.prompt_tokens,
            "completion_tokens": charge.used.completion_tokens,
        }
        fields = key._asdict() | {"compared": self._compared.get(key.model)} | reading | tokens
        call = Call.model_validate(fields, extra="ignore")
        await self._ledger.store(PaidCall(call, key.model, charge), reserved)
        self.results[key] = CallResult.of(call)
        self._streak.add(call)
        return call

    def _is_hopeless(self, key: CallKey) -> bool:
        """Whether its row, or its prompt, has failed at least twice and never been answered."""
        alike = [
            (other, result.fault)
            for other, result in self.results.items()
            if (other.model, other.split, other.judge) == (key.model, key.split, key.judge)
        ]
        of_row = [fault for other, fault in alike if other.row == key.row]
        shown = (key.subset, key.wording, key.against)
        of_prompt = [fault for k, fault in alike if (k.subset, k.wording, k.against) == shown]
        return any(len(faults) >= 2 and all(faults) for faults in (of_row, of_prompt))

    async def _keep_dialect(self, role: Role) -> None:
        caller = self._callers[role]
        dialect = dialect_of(caller.model)
        if caller.has_worked and self._dialects.get(role) != dialect:
            self._dialects[role] = dialect
            await self._ledger.write(self._ledger.lease.keep_dialects, dict(self._dialects))

    async def _warn(self, call: Call, cut_off: bool) -> None:
        is_scored = self._job.spec.is_scored
        if call.error:
            effect = "Some calls failed as they would again, so their rows score 0."
            if not is_scored:
                effect = "Some calls failed, so their rows have an error and no answer."
            elif call.score is None:
                effect = "An outage left some rows unscored."
            elif call.error.code == Fault.OVERFLOW:
                effect += " Subsets that overflow the model's context are left out."
            await self._ledger.warn(call.error.code, f"{effect} The first: {call.error.message}")
        may_be_wrong = call.score == 0 or not is_scored
        if cut_off and may_be_wrong and not (self._task.labels and call.answer):
            await self._ledger.warn(
                "replies_cut_off",
                f"Some {'wrong replies' if is_scored else 'replies'} were ended by the output cap. "
                "Raise `llm.max_output_tokens`.",
            )

    async def _watch_for_cuts(self, role: Role, key: CallKey, prompt: Prompt, reply: Reply) -> None:
        examples = frozenset(key.subset)
        growth = self._growth[role]
        if reply.prompt_cut or growth.has_stopped(examples, prompt.tokens, reply.prompt_tokens):
            await self._ledger.warn(
                "prompt_cut",
                "The server's token counts do not keep up with the length of the prompts, so it "
                "seems to drop examples. Raise its context size, or state it in "
                f"`{role}.context_tokens` (`--context-tokens`).",
            )


def _positions_in_compare(model_keys: Mapping[Role, str]) -> dict[str, int]:
    """By key, where each model other than the job's own first stands in `compare`."""
    keys = [model_keys[role] for role in COMPARED if role in model_keys]
    return {key: keys.index(key) for key in keys if key != model_keys["target_llm"]}


def _is_outage(failure: CallFailed) -> bool:
    """Whether it blames the server's state. A prompt that always crashes the model, or always
    takes too long, has been retried in vain while a plain one was answered, and is no outage.
    """
    is_of_the_server = not failure.billed or (failure.status or 0) > 500
    return failure.fault is Fault.UNAVAILABLE and is_of_the_server


async def _read_safely(read: Read, reply: Reply) -> Reading:
    """Reads a reply in which secrets were masked.

    The score is that of the reply as written. All that is stored comes from the masked one.
    """
    masked = await read(reply.text)
    if reply.unmasked is None or (score := (await read(reply.unmasked)).get("score")) is None:
        return masked
    return {"answer": masked.get("answer"), "score": score}
