"""Scores a prompt on its row, paying only for the replies that the job does not have yet."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from app.engine.calling.caller import Caller
from app.engine.calling.failure_streak import FailureStreak
from app.engine.calling.grading import Grader, Read, Reading, Voted
from app.engine.calling.ledger import Ledger, OutOfBudget, Stage
from app.engine.calling.prompt_growth import PromptGrowth
from app.engine.calling.stop_signal import StopSignal
from app.models.endpoints import dialect_of
from app.models.language_model import CallFailed, Fault, Reply
from app.scoring.answers import vote
from app.store import calls
from app.store.calls import CallKey, CallResult
from app.store.database import Database
from casebook.prompting.compose import Composed
from casebook.prompting.own_prompt import task_to_read
from casebook.schemas.job import AGAINST, ROLE_OF, Call, Job, Usage
from casebook.schemas.llm import Role
from casebook.schemas.plan import Split
from casebook.schemas.prompt import Prompt
from casebook.schemas.values import Notice

UNPAID = CallResult(None, None, "budget")
"""Not stored: with a larger budget the pair can still be scored."""
_SPLITS: dict[Stage, Split] = {
    "prepare": "pool",
    "search": "validation",
    "generator": "validation",
    "holdout": "holdout",
}


class Scorer:
    def __init__(
        self,
        db: Database,
        job: Job,
        callers: Mapping[Role, Caller],
        grader: Grader,
        ledger: Ledger,
        signal: StopSignal,
        results: dict[CallKey, CallResult],
        dialects: dict[str, Any],
    ) -> None:
        self.results = results
        self._db = db
        self._job = job
        self._task = job.spec.task
        self._callers = callers
        self._ledger = ledger
        self._signal = signal
        self._dialects = dialects
        self._grader = grader
        self._streak = FailureStreak(results.values(), signal)
        self._growth = {role: PromptGrowth() for role in callers}
        self._running: dict[CallKey, asyncio.Task[CallResult]] = {}

    def start(
        self, stage: Stage, asked: Composed, against: bool = False
    ) -> asyncio.Task[CallResult]:
        """Calls go out in the order started. A pair that is under way is not started again.

        `against` says that the prompt is of the job that this one is compared with.
        """
        wording = AGAINST if against else asked.wording
        key = CallKey(_SPLITS[stage], asked.rows, asked.query.number, wording=wording)
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._score(key, stage, asked))
        return self._running[key]

    async def try_target(self) -> None:
        """Ends the slice unless `target_llm` answers."""
        await self._callers["target_llm"].send_canary("search")

    async def drain(self) -> None:
        """Wait for the calls in flight: they are paid for, whatever became of the slice."""
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _score(self, key: CallKey, stage: Stage, asked: Composed) -> CallResult:
        """Never raises. A failure sends the stop signal, which whoever awaits this must check."""
        try:
            return await self._vote_and_grade(key, stage, asked)
        except OutOfBudget:
            return UNPAID
        except Exception as error:
            self._signal.send(error)
            return UNPAID
        finally:
            del self._running[key]

    async def _vote_and_grade(self, key: CallKey, stage: Stage, asked: Composed) -> CallResult:
        role: Role = "against_llm" if key.wording == AGAINST else ROLE_OF[key.split]
        task, row = task_to_read(asked.pool.task, asked.wording), asked.query.row
        prompt = replace(asked.prompt, known=(*task.labels, *map(str, row.values())))
        read, count = (
            partial(self._grader.read, task, row),
            1 if key.split == "pool" else task.samples,
        )
        samples = await asyncio.gather(
            *(
                self._call(key._replace(sample=n), stage, role, prompt, read, count)
                for n in range(count)
            ),
            return_exceptions=True,
        )
        results = [_unwrapped(sample) for sample in samples]
        answered = [n for n, each in enumerate(results) if each.fault is None]
        if not answered:
            return results[0]
        winner = answered[vote(self._task, [results[n].answer for n in answered])]
        of_grade = key._replace(judge=True)
        voted = Voted(
            row,
            results[winner],
            reply=partial(asyncio.to_thread, self._stored_reply, key._replace(sample=winner)),
            ask_judge=partial(self._call, of_grade, stage, "judge_llm"),
            keep_grade=partial(self._keep_grade, of_grade),
        )
        return await self._grader.grade(voted)

    def _stored_reply(self, key: CallKey) -> str:
        made = calls.of_prompt(self._db, self._job.id, key.split, key.subset, key.wording, key.row)
        return next(
            each.reply or "" for each in made if each.sample == key.sample and not each.judge
        )

    async def _keep_grade(self, key: CallKey, get: Callable[[], Awaitable[Reading]]) -> CallResult:
        if key not in self.results:
            self._ledger.has_progressed = True
            await self._warn(await self._keep(key, await get(), Usage()), cut_off=False)
        return self.results[key]

    async def _keep(self, key: CallKey, reading: Reading, usage: Usage) -> Call:
        tokens = usage.model_dump(include={"prompt_tokens", "completion_tokens"})
        call = Call.model_validate(key._asdict() | reading | tokens)
        await self._ledger.settle(usage, call)
        self.results[key] = CallResult.of(call)
        self._streak.add(call)
        return call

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
        caller = self._callers[role]

        async def keep(outcome: Reply | CallFailed) -> None:
            if isinstance(outcome, Reply):
                reading = await _read_safely(read, outcome) | {"reply": outcome.text}
                usage = caller.usage_of(outcome)
            else:
                reading = {"error": Notice(code=outcome.fault, message=outcome.message)}
                usage = Usage()
            call = await self._keep(key, reading, usage)
            await self._keep_dialect(role)
            await self._warn(call, cut_off=isinstance(outcome, Reply) and outcome.cut_off)
            if isinstance(outcome, Reply) and not (key.judge or key.wording):
                await self._watch_for_cuts(role, key, prompt, outcome)

        temperature = caller.llm.temperature_for(samples)
        await caller.call(prompt, temperature, stage, keep, lambda: self._is_hopeless(key))
        return self.results[key]

    def _is_hopeless(self, key: CallKey) -> bool:
        """Whether its row, or its subset, has failed at least twice and never been answered."""
        alike = [(k, m.fault) for k, m in self.results.items() if k.split == key.split]
        of_row = [fault for k, fault in alike if (k.row, k.judge) == (key.row, key.judge)]
        shown = (key.subset, key.wording, key.judge)
        of_subset = [fault for k, fault in alike if (k.subset, k.wording, k.judge) == shown]
        return any(len(faults) >= 2 and all(faults) for faults in (of_row, of_subset))

    async def _keep_dialect(self, role: Role) -> None:
        caller = self._callers[role]
        dialect = dialect_of(caller.model)
        if caller.has_worked and self._dialects.get(role) != dialect:
            self._dialects[role] = dialect
            await self._ledger.write(self._ledger.lease.keep_dialects, dict(self._dialects))

    async def _warn(self, call: Call, cut_off: bool) -> None:
        if call.error:
            effect = (
                "Subsets that overflow the model's context are left out."
                if call.error.code == Fault.OVERFLOW
                else "Some calls failed, and their rows count as unscored, not as wrong."
            )
            await self._ledger.warn(call.error.code, f"{effect} The first: {call.error.message}")
        if cut_off and call.score == 0 and not self._task.labels:
            await self._ledger.warn(
                "replies_cut_off",
                "Some wrong replies were ended by the output cap. Raise `llm.max_output_tokens`.",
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


async def _read_safely(read: Read, reply: Reply) -> Reading:
    """The score is that of the reply as written. All that is stored comes from the masked one."""
    masked = await read(reply.text)
    if reply.unmasked is None or (score := (await read(reply.unmasked)).get("score")) is None:
        return masked
    return {"answer": masked.get("answer"), "score": score}


def _unwrapped(sample: CallResult | BaseException) -> CallResult:
    if isinstance(sample, BaseException):
        raise sample
    return sample
