"""Watches a search's first replies, so that a set-up mistake does not use up the budget."""

import asyncio

from app.engine.calling.stop_signal import Stop
from app.engine.optimize.running.data import JobData, OptimizeRun
from app.store import calls
from app.store.calls import CallKey, CallResult
from casebook.prompting.expected import gold
from casebook.schemas.job import Call
from casebook.schemas.task import Task
from casebook.schemas.values import Notice

_FIRST_REPLIES = 100
_ALL_WRONG = "all_replies_wrong"


class SetupCheck:
    def __init__(self, run: OptimizeRun, data: JobData) -> None:
        self._run = run
        self._data = data
        # The warning stays with the job, which is how `resume` goes on regardless.
        self.is_satisfied = run.ledger.has_warned(_ALL_WRONG)

    async def look(self) -> None:
        if self.is_satisfied:
            return
        results = self._results()
        self.is_satisfied = any(each.score for each in results.values())
        if not self.is_satisfied and len(results) >= _FIRST_REPLIES:
            message = f"{await self._diagnosis(results)} Resume the job to go on regardless."
            await self._run.ledger.warn(_ALL_WRONG, message)
            raise Stop("paused", Notice(code=_ALL_WRONG, message=message))

    async def conclude(self) -> None:
        results = self._results()
        scores = [each.score for each in results.values() if each.score is not None]
        if scores and not any(scores):
            await self._run.ledger.warn(_ALL_WRONG, await self._diagnosis(results))

    def _results(self) -> dict[CallKey, CallResult]:
        """The scored replies on validation rows. Calls that failed have a check of their own."""
        return {
            key: each
            for key, each in self._run.trials.results.items()
            if key.split == "validation" and each.score is not None and not each.fault
        }

    async def _diagnosis(self, results: dict[CallKey, CallResult]) -> str:
        run, key = self._run, next(iter(results))
        stored = await asyncio.to_thread(
            calls.of_prompt, run.db, run.job.id, key.split, key.subset, key.wording, key.row
        )
        call = next(each for each in stored if each.reply is not None and not each.judge)
        opening = f"None of the first {len(results)} replies scored above 0."
        expected = gold(run.spec.task, self._data.validation.rows[key.row])
        return (
            f"{opening} For row {key.row}, whose answer is {expected[:200]!r}, the model replied "
            f"{(call.reply or '')[:300]!r}. {_likely_cause(run.spec.task, call)}"
        )


def _likely_cause(task: Task, call: Call) -> str:
    if not call.reply:
        return "The reply is empty: check `llm.api` and `task.format`."
    if call.answer is None and task.extract:
        return "`task.extract` probably does not match such replies."
    if call.answer is None:
        return (
            "No answer can be read from it: say in `task.instruction` how to answer, "
            "or set `task.extract`."
        )
    return (
        f"That was read as {call.answer[:200]!r} and compared by `{task.metric}`: check "
        "`task.answer_field`, `task.metric` and `task.extract`."
    )
