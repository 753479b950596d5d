"""The search phase: pays for the strategy's pulls, and checkpoints after each."""

import asyncio
from collections import deque
from collections.abc import Sequence
from statistics import fmean

from app.domain.job import Progress
from app.domain.result import ExemplarEffect, RankedSubset, Result
from app.domain.values import Notice
from app.engine.calling.scorer import UNPAID
from app.engine.calling.stop_signal import Stop
from app.engine.stages import holdout
from app.engine.stages.checkpoint import Saved, load_saved, strategy_for
from app.engine.stages.job_run import JobRun
from app.engine.stages.setup_check import SetupCheck
from app.evaluation.intervals import score_interval
from app.models.language_model import Fault
from app.prompting.labels import label_set
from app.prompting.render import render
from app.selection.strategy import Outcome, Pull, StopReason
from app.store.calls import CallResult

_EFFECTS_SHOWN = 10
_LEAST_EXTENSION = 10
_MOST_EXTENDED = 20
"""Times the planned budget. Pulls that overflow are free, so money alone would not end them."""


class SubsetSearch:
    def __init__(self, run: JobRun) -> None:
        """Reads the checkpoint, so make it off the event loop."""
        self._run = run
        self._data = data = run.data
        self._planned = data.plan.inherited_pairs + run.ledger.allocation.search_pairs
        saved = load_saved(run.db, data.job.id)
        self._budget = max(self._planned, saved.budget if saved else 0)
        self._pairs_told = saved.pairs_told if saved else 0
        self._strategy = strategy_for(data, self._budget, saved.strategy if saved else None)
        self._setup_check = SetupCheck(run)
        self._broke = False

    async def run(self) -> tuple[Result, StopReason]:
        await self._pull_until_stopped()
        while await self._extend_budget():
            await self._pull_until_stopped()
        result = self._result()
        if not result.subsets:
            message = "No subset could be scored within the budget. Raise it, or see the warnings."
            raise Stop("failed", Notice(code="nothing_scored", message=message))
        await self._setup_check.conclude()
        return result, self._strategy.stop_reason or "budget"

    async def _pull_until_stopped(self) -> None:
        strategy = self._strategy
        started = deque(self._start(pull) for pull in strategy.pending)
        while True:
            self._run.signal.check()
            while pull := strategy.ask(strategy.spent if self._broke else self._budget):
                started.append(self._start(pull))
                if strategy.spent >= self._budget:
                    holdout.start_early(self._run, batch=0)
            if not started:
                return
            pull, results = strategy.pending[0], await self._run.wait_for(started.popleft())
            self._broke |= UNPAID in results
            outcome = self._outcome(pull, results)
            strategy.tell(outcome)
            await self._checkpoint(pull, outcome)
            await self._setup_check.look()

    async def _extend_budget(self) -> bool:
        """Search on if calls came cheaper than estimated, or were refused unbilled."""
        if self._broke or self._strategy.stop_reason != "budget":
            return False
        spare = await self._run.ledger.spare_pairs()
        budget = min(self._strategy.spent + spare, _MOST_EXTENDED * self._planned)
        if budget < self._budget + _LEAST_EXTENSION:
            return False
        self._budget, state = budget, self._strategy.dump()
        self._strategy = await asyncio.to_thread(strategy_for, self._data, budget, state)
        return True

    def _start(self, pull: Pull) -> list[asyncio.Task[CallResult]]:
        subset, rows = (
            self._data.pool.row_numbers(pull.subset),
            self._data.plan.search_rows,
        )
        return [
            self._run.scorer.start("search", self._run.data.asked("validation", subset, rows[row]))
            for row in pull.rows
        ]

    def _outcome(self, pull: Pull, results: Sequence[CallResult]) -> Outcome:
        labels = self._data.task.labels
        given = [label_set(labels).match(each.answer) if each.answer else None for each in results]
        return Outcome(
            scores=tuple(each.score for each in results),
            answers=tuple(None if label is None else labels.index(label) for label in given),
            usable=not any(
                each.fault == Fault.OVERFLOW and self._subset_is_to_blame(pull, row)
                for row, each in zip(pull.rows, results, strict=True)
            ),
        )

    def _subset_is_to_blame(self, pull: Pull, row: int) -> bool:
        """One very long validation row would otherwise condemn every subset that met it."""
        data = self._data
        query = data.rows["validation"][data.plan.search_rows[row]]
        exemplars = data.pool.exemplars(data.pool.row_numbers(pull.subset))
        without_query = render(data.task, exemplars, dict.fromkeys(query, "")).tokens
        return 2 * without_query >= render(data.task, exemplars, query).tokens

    async def _checkpoint(self, pull: Pull, outcome: Outcome) -> None:
        strategy, result = self._strategy, self._result()
        self._pairs_told = min(self._pairs_told + len(pull.rows), strategy.spent)
        progress = Progress(
            round=strategy.round,
            best_score=result.subsets[0].score if result.subsets else None,
            gap_index=strategy.gap,
        )
        scores = [score for score in outcome.scores if score is not None]
        event = progress.model_dump(exclude={"seconds_left"}) | {
            "subset": self._data.pool.row_numbers(pull.subset),
            "rows": len(scores),
            "score": fmean(scores) if scores else None,
            "calls": self._pairs_told * self._data.plan.rates.pair.calls,
        }
        saved = Saved(budget=self._budget, pairs_told=self._pairs_told, strategy=strategy.dump())
        ledger = self._run.ledger
        await ledger.write(ledger.lease.checkpoint, dict(saved), result, progress, event)

    def _result(self) -> Result:
        pool, generator = self._data.pool, self._data.job.spec.search.generator
        subsets = [
            RankedSubset(
                rank=rank,
                rows=list(pool.row_numbers(ranked.subset)),
                exemplars=[],
                score=ranked.score,
                interval=score_interval(ranked.score, ranked.scored_on),
                scored_on=ranked.scored_on,
            )
            for rank, ranked in enumerate(self._strategy.ranking(), 1)
        ]
        effects = sorted(self._strategy.effects().items(), key=lambda item: -item[1])
        del effects[_EFFECTS_SHOWN:-_EFFECTS_SHOWN]
        return Result(
            subsets=subsets,
            generator="best" if generator == "auto" else generator,
            routed_subsets=len(subsets) if generator in ("knn", "mmr") else 1,
            effects=[ExemplarEffect(row=int(pool.numbers[at]), effect=by) for at, by in effects],
        )
