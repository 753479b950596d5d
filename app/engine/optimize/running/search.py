"""The search for subsets: runs the strategy's pulls, and checkpoints after each."""

import asyncio
from collections.abc import Sequence
from math import inf
from statistics import fmean

from app.engine.calling.stop_signal import Stop
from app.engine.optimize.running.checkpoint import SavedSearch, load_search
from app.engine.optimize.running.data import JobData, OptimizeRun
from app.engine.optimize.running.driver import Driver, Started
from app.engine.optimize.running.findings import Searched, result_before_race
from app.engine.optimize.running.problem import search_pool, strategy_for
from app.evaluation.averages import as_score
from app.evaluation.intervals import score_interval
from app.models.language_model import Fault
from app.planning.budget import SearchShare, search_trials
from app.selection.bandit import Outcome, Pull
from app.selection.strategy import StopReason
from app.store.calls import CallResult
from casebook.prompting.compose import compose
from casebook.prompting.recipe import Recipe
from casebook.prompting.render import render
from casebook.reading.labels import label_set
from casebook.schemas.job import Progress
from casebook.schemas.result import ExemplarEffect, RankedSubset
from casebook.schemas.values import Notice, Subset

_EFFECTS_SHOWN = 10
_LEAST_EXTENSION = 10
_MOST_EXTENDED = 20
"""Times the planned budget. Pulls that overflow are free, so money alone would not end them."""


class SubsetSearch:
    def __init__(self, run: OptimizeRun, data: JobData, share: SearchShare, driver: Driver) -> None:
        """Reads the checkpoint, so make it off the event loop."""
        self.most_trials = search_trials(run.ledger.allocation, share)
        self._run = run
        self._data = data
        self._driver = driver
        self._pool = search_pool(data)
        self._rows = run.plan.validation.search_rows
        self._planned = run.plan.inherited_trials + self.most_trials
        saved = load_search(run.db, run.job.id)
        self._budget = max(self._planned, saved.budget if saved else 0)
        self._trials_told = saved.trials_told if saved else 0
        state = saved.strategy if saved else None
        self._strategy = strategy_for(data, self._pool, self._budget, state)
        self._is_paid = True
        # With other generators in the race, a subset that is too long just cannot win.
        is_served = all(picker.needs_search for picker in run.plan.race.pickers)
        self._most_tokens = run.spec.search.max_prompt_tokens if is_served else None

    async def spend(self, trials: int | None) -> None:
        """Searches until this job has paid for that many trials in all, or for as many as it may.

        It goes on past them while no subset has a score, since a result needs one.
        """
        limit = self._run.plan.inherited_trials + trials if trials else inf
        while self._is_paid:
            allowance = int(min(limit, self._budget))
            self._is_paid = await self._driver.drive(self._strategy, self, "search", allowance)
            if not self._is_paid or self._strategy.stop_reason != "budget":
                return
            if trials and self._strategy.ranking():
                return
            if limit >= self._budget and not await self._extend_budget():
                return
            limit += trials or 0

    def conclude(self) -> tuple[Searched, StopReason]:
        searched = self._found()
        if not searched.subsets:
            message = "No subset could be scored within the budget. Raise it, or see the warnings."
            if self._most_tokens:
                message += " Those longer than `search.max_prompt_tokens` were left out."
            raise Stop("failed", Notice(code="nothing_scored", message=message))
        return searched, self._strategy.stop_reason or "budget"

    async def start(self, pull: Pull[Subset]) -> Started:
        """Starts a pull's trials. A subset that is too long to be served gets no trials."""
        data, recipe = self._data, Recipe.fixed(self._pool.row_numbers(pull.arm))
        if self._most_tokens and data.mean_tokens([recipe])[0] > self._most_tokens:
            return []
        queries = (data.validation.query(self._rows[row]) for row in pull.rows)
        return [self._run.trials.start("search", compose(recipe, data.pool, q)) for q in queries]

    def outcome(self, pull: Pull[Subset], results: Sequence[CallResult | None]) -> Outcome:
        if not (scored := list(filter(None, results))):
            return Outcome((), usable=False)
        labels, rows = self._run.spec.task.labels, [self._rows[at] for at in pull.rows]
        given = [label_set(labels).match(each.answer) if each.answer else None for each in scored]
        return Outcome(
            scores=tuple(map(self._data.weighted_score, rows, scored)),
            answers=tuple(None if label is None else labels.index(label) for label in given),
            usable=not any(
                each.fault == Fault.OVERFLOW and self._subset_is_to_blame(pull, row)
                for row, each in zip(pull.rows, scored, strict=True)
            ),
        )

    async def checkpoint(self, pull: Pull[Subset], outcome: Outcome) -> None:
        run, strategy, searched = self._run, self._strategy, self._found()
        self._trials_told = min(self._trials_told + len(pull.rows), strategy.spent)
        progress = Progress(
            round=strategy.round,
            best_score=searched.subsets[0].score if searched.subsets else None,
            gap_index=strategy.gap,
        )
        scores = [score for score in outcome.scores if score is not None]
        event = progress.model_dump(exclude={"seconds_left"}) | {
            "subset": self._pool.row_numbers(pull.arm),
            "rows": len(scores),
            "score": as_score(fmean(scores)) if scores else None,
            "calls": self._trials_told * run.plan.rates.trial.calls,
        }
        saved = SavedSearch(
            budget=self._budget, trials_told=self._trials_told, strategy=strategy.dump()
        )
        result = result_before_race(run.spec.search, searched) if searched.subsets else None
        scores = [each for each in (progress.best_score, self._driver.leader_score) if each]
        self._driver.progress = progress = progress.replace(
            best_score=max(scores, default=progress.best_score)
        )
        await run.ledger.write(run.ledger.lease.checkpoint, dict(saved), result, progress, event)

    async def _extend_budget(self) -> bool:
        """Searches on if calls came cheaper than estimated, or were refused unbilled."""
        spare = self._run.ledger.spare_trials("search")
        budget = min(self._strategy.spent + spare, _MOST_EXTENDED * self._planned)
        if budget < self._budget + _LEAST_EXTENSION:
            return False
        self._budget, state = budget, self._strategy.dump()
        self._strategy = await asyncio.to_thread(
            strategy_for, self._data, self._pool, budget, state
        )
        return True

    def _subset_is_to_blame(self, pull: Pull[Subset], row: int) -> bool:
        """Whether the exemplars are most of a prompt that overflowed.

        One very long validation row would otherwise rule out every subset that met it.
        """
        task, query = self._run.spec.task, self._data.validation.rows[self._rows[row]]
        exemplars = self._pool.exemplars(self._pool.row_numbers(pull.arm))
        without_query = render(task, exemplars, dict.fromkeys(query, "")).tokens
        return 2 * without_query >= render(task, exemplars, query).tokens

    def _found(self) -> Searched:
        pool = self._pool
        subsets = [
            RankedSubset(
                rank=rank,
                rows=list(pool.row_numbers(ranked.subset)),
                exemplars=[],
                score=as_score(ranked.score),
                interval=score_interval(as_score(ranked.score), ranked.scored_on),
                scored_on=ranked.scored_on,
            )
            for rank, ranked in enumerate(self._strategy.ranking(), 1)
        ]
        effects = sorted(self._strategy.effects().items(), key=lambda item: -item[1])
        del effects[_EFFECTS_SHOWN:-_EFFECTS_SHOWN]
        return Searched(
            subsets, [ExemplarEffect(row=int(pool.numbers[at]), effect=by) for at, by in effects]
        )
