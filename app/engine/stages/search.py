"""The search phase: pays for the strategy's pulls, and checkpoints after each."""

import asyncio
from collections import deque
from collections.abc import Sequence
from math import inf
from statistics import fmean

from app.engine.calling.scorer import UNPAID
from app.engine.calling.stop_signal import Stop
from app.engine.stages import holdout
from app.engine.stages.checkpoint import Saved, load_saved, strategy_for
from app.engine.stages.job_run import JobRun
from app.engine.stages.setup_check import SetupCheck
from app.evaluation.intervals import score_interval
from app.models.language_model import Fault
from app.scoring.labels import label_set
from app.selection.race import PULL_ROWS
from app.selection.strategy import Outcome, Pull, StopReason
from app.store.calls import CallResult
from casebook.prompting.compose import compose
from casebook.prompting.render import render
from casebook.schemas.job import Progress
from casebook.schemas.recipe import SEARCHED, Entrant, Recipe
from casebook.schemas.result import ExemplarEffect, RankedSubset, Result, race_fields
from casebook.schemas.values import Notice

_EFFECTS_SHOWN = 10
_LEAST_EXTENSION = 10
_MOST_EXTENDED = 20
"""Times the planned budget. Pulls that overflow are free, so money alone would not end them."""


class SubsetSearch:
    def __init__(self, run: JobRun, setup_check: SetupCheck) -> None:
        """Reads the checkpoint, so make it off the event loop."""
        self._run = run
        self._data = data = run.data
        allocated = run.ledger.allocation.search_pairs
        # A budget that was lowered on resuming may leave nothing beside the screen.
        self.most_pairs = max(allocated - data.plan.screen_pairs, min(allocated, PULL_ROWS))
        self._planned = data.plan.inherited_pairs + self.most_pairs
        saved = load_saved(run.db, data.job.id)
        self._budget = max(self._planned, saved.budget if saved else 0)
        self._pairs_told = saved.pairs_told if saved else 0
        self._strategy = strategy_for(data, self._budget, saved.strategy if saved else None)
        self._setup_check = setup_check
        self._broke = False
        # With other generators in the race, a subset that is too long just cannot win.
        is_served = all(generator in SEARCHED for generator in data.plan.generators)
        self._most_tokens = data.job.spec.search.max_prompt_tokens if is_served else None

    async def spend(self, pairs: int | None) -> None:
        """Search until this job has paid for that many pairs in all, or for as many as it may.

        It goes on past them while no subset has a score, since a result needs one.
        """
        limit = self._data.plan.inherited_pairs + pairs if pairs else inf
        while True:
            await self._pull_until_stopped(int(min(limit, self._budget)))
            if self._broke or self._strategy.stop_reason != "budget":
                return
            if pairs and self._strategy.ranking():
                return
            if limit >= self._budget and not await self._extend_budget():
                return
            limit += pairs or 0

    def conclude(self) -> tuple[Result, StopReason]:
        result = self._result()
        if not result.subsets:
            message = "No subset could be scored within the budget. Raise it, or see the warnings."
            if self._most_tokens:
                message += " Those longer than `search.max_prompt_tokens` were left out."
            raise Stop("failed", Notice(code="nothing_scored", message=message))
        return result, self._strategy.stop_reason or "budget"

    async def _pull_until_stopped(self, allowance: int) -> None:
        strategy = self._strategy
        started = deque(self._start(pull) for pull in strategy.pending)
        while True:
            self._run.signal.check()
            while pull := strategy.ask(strategy.spent if self._broke else allowance):
                started.append(self._start(pull))
                if strategy.spent >= allowance and self._setup_check.is_satisfied:
                    holdout.start_early(self._run)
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
        spare = await self._run.ledger.spare_pairs("search")
        budget = min(self._strategy.spent + spare, _MOST_EXTENDED * self._planned)
        if budget < self._budget + _LEAST_EXTENSION:
            return False
        self._budget, state = budget, self._strategy.dump()
        self._strategy = await asyncio.to_thread(strategy_for, self._data, budget, state)
        return True

    def _start(self, pull: Pull) -> list[asyncio.Task[CallResult]]:
        """No calls for a subset that is too long to be served."""
        data = self._data
        recipe = Recipe.fixed(data.search_pool.row_numbers(pull.subset))
        if self._most_tokens and data.mean_tokens([recipe])[0] > self._most_tokens:
            return []
        queries = (data.query("validation", data.plan.search_rows[row]) for row in pull.rows)
        return [self._run.scorer.start("search", compose(recipe, data.pool, q)) for q in queries]

    def _outcome(self, pull: Pull, results: Sequence[CallResult]) -> Outcome:
        if not results:
            return Outcome((), (), usable=False)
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
        exemplars = data.pool.exemplars(data.search_pool.row_numbers(pull.subset))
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
            "subset": self._data.search_pool.row_numbers(pull.subset),
            "rows": len(scores),
            "score": fmean(scores) if scores else None,
            "calls": self._pairs_told * self._data.plan.rates.pair.calls,
        }
        saved = Saved(budget=self._budget, pairs_told=self._pairs_told, strategy=strategy.dump())
        ledger = self._run.ledger
        await ledger.write(ledger.lease.checkpoint, dict(saved), result, progress, event)

    def _result(self) -> Result:
        pool, search = self._data.search_pool, self._data.job.spec.search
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
        # Until the race ends, the result serves the caller's generator, or else the top subset.
        recipe = Recipe.of(
            "best" if search.generator == "auto" else search.generator,
            search.subset_size,
            [subset.rows for subset in subsets] or [[]],
        )
        return Result(
            subsets=subsets,
            effects=[ExemplarEffect(row=int(pool.numbers[at]), effect=by) for at, by in effects],
            **race_fields([Entrant.entered(recipe)]),
        )
