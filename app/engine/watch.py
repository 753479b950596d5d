"""Watches a search's first replies, so that a set-up mistake does not use up the budget."""

import asyncio
from statistics import fmean

from app.domain.job import Call
from app.domain.task import Task
from app.domain.values import Notice
from app.engine.halt import Stop
from app.engine.workshop import Workshop
from app.models.language_model import Fault
from app.prompting.answers import gold
from app.store import calls
from app.store.calls import CallKey, Mark

_FIRST_REPLIES = 100
_NEARLY_ALL = 0.97
_ALL_WRONG = "all_replies_wrong"


class Watch:
    def __init__(self, shop: Workshop) -> None:
        self._shop = shop
        # The warning stays with the job, which is how `resume` goes on regardless.
        self._satisfied = shop.ledger.has_warned(_ALL_WRONG)

    async def look(self) -> None:
        if self._satisfied:
            return
        marks = self._marks()
        self._satisfied = any(mark.score for mark in marks.values())
        if not self._satisfied and len(marks) >= _FIRST_REPLIES:
            message = f"{await self._diagnosis(marks)} Resume the job to go on regardless."
            await self._shop.ledger.warn(_ALL_WRONG, message)
            raise Stop("paused", Notice(code=_ALL_WRONG, message=message))

    async def conclude(self) -> None:
        marks = self._marks()
        scores = [mark.score for mark in marks.values() if mark.score is not None]
        if scores and not any(scores):
            await self._shop.ledger.warn(_ALL_WRONG, await self._diagnosis(marks))
        elif scores and fmean(scores) >= _NEARLY_ALL:
            await self._shop.ledger.warn(
                "examples_cannot_help",
                f"{fmean(scores):.0%} of replies were right whatever the examples, so examples "
                "cannot help on these rows. Try harder rows, or a cheaper model.",
            )

    def _marks(self) -> dict[CallKey, Mark]:
        """The search's scored and failed replies. Overflows cost nothing, and are expected."""
        return {
            key: mark
            for key, mark in self._shop.scorer.marks.items()
            if key.split == "validation"
            and (mark.score is not None or mark.fault not in (None, Fault.OVERFLOW))
        }

    async def _diagnosis(self, marks: dict[CallKey, Mark]) -> str:
        materials, key = self._shop.materials, next(iter(marks))
        stored = await asyncio.to_thread(
            calls.of_subset, self._shop.db, materials.job.id, key.split, key.subset, key.row
        )
        opening = f"None of the first {len(marks)} replies scored above 0."
        if error := stored[-1].error:
            return f"{opening} Calls are failing: {error.message}"
        expected = gold(materials.task, materials.rows[key.split][key.row])
        return (
            f"{opening} For row {key.row}, whose answer is {expected[:200]!r}, the model replied "
            f"{(stored[0].reply or '')[:300]!r}. {_likely_cause(materials.task, stored[0])}"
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
