"""Fits on the pool in a thread, so that calls go out meanwhile."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from app.engine.calling.model_keys import ROLE_OF
from app.engine.optimize.running.data import JobData, OptimizeRun
from app.evaluation.splits import folds
from app.planning.budget import Stage
from app.pools.fitting import Fitting, Suspects
from app.pools.loading import fit_served
from casebook.prompting.compose import Composed, Composer
from casebook.prompting.pool import Pool
from casebook.prompting.recipe import Recipe


@dataclass(frozen=True)
class Fitted:
    data: JobData
    """Its pool has a ranker, if the job needs one."""
    race_pools: dict[int, Pool]
    """By row. No row is scored with a pool that holds it, or a ranker that learnt its answer."""

    @property
    def has_opinions(self) -> bool:
        """Whether a race was run, with a classifier for each row that had not learnt its answer."""
        has_classifiers = all(pool.has_classifier for pool in self.race_pools.values())
        return has_classifiers and self.data.has_raced

    def composer(self, row: int, stage: Stage) -> Composer:
        """For a validation row, and the model that the stage calls."""
        spec = self.data.spec
        llm = spec.llms[spec.playing(ROLE_OF[stage])]
        return Composer(self.race_pools[row], self.data.validation.query(row), llm)

    def asked(self, recipe: Recipe, row: int, stage: Stage) -> Composed | None:
        """A recipe's prompt for a validation row, unless that would give the answer away."""
        asked = self.composer(row, stage).compose(recipe)
        return asked if self.is_fair(asked) else None

    def is_fair(self, asked: Composed) -> bool:
        """A searched subset may show the very row that is asked about, or its relative."""
        return set(asked.rows).isdisjoint(self.data.plan.validation.withheld([asked.query.number]))


class BackgroundFit:
    """Fits a job's rankers in a thread.

    If the slice ends first, the thread goes on, and stores its rankers for the next.
    """

    def __init__(self, run: OptimizeRun, data: JobData) -> None:
        self._run, self._data = run, data
        fitting, thread = Fitting(run.db, run.job.id, data.pool), ThreadPoolExecutor(1, "fit")
        self._fitted = thread.submit(self._fit, fitting)
        # They are cheap beside the first fit, but not worth a fit in every later slice.
        is_only_fit = run.job.phase == "prepare" and not run.plan.pool.joining
        self._suspects = thread.submit(fitting.suspect_rows) if is_only_fit else None
        thread.submit(fitting.close)
        # The slice's loop waits for this, so that no fit outlives its place in the worker.
        asyncio.get_running_loop().run_in_executor(None, thread.shutdown)

    async def fitted(self) -> Fitted:
        return (
            self._fitted.result()
            if self._fitted.done()
            else await asyncio.wrap_future(self._fitted)
        )

    async def fit_served(self) -> Suspects:
        """Fits the pool that the job will serve, and gives that pool's doubtful rows."""
        if self._suspects:
            return await asyncio.wrap_future(self._suspects)
        run, has_ranker = self._run, (await self.fitted()).data.pool.ranker is not None
        return await asyncio.to_thread(fit_served, run.db, run.job, run.plan.pool, has_ranker)

    def _fit(self, fitting: Fitting) -> Fitted:
        data, plan, rows = self._data, self._run.plan, self._run.plan.validation.race_rows
        needs_ranker = any(picker.needs_ranker for picker in plan.race.pickers)
        # With labels, the ranker is also the classifier, which gives each answer's confidence.
        if needs_ranker or data.spec.task.labels:
            data = replace(data, pool=fitting.ranked())
        by_row = dict.fromkeys(rows, data.pool)
        is_racing = data.has_raced and self._run.job.phase != "holdout"
        if is_racing and plan.validation.cross_fitted:
            in_folds = folds(rows, len(data.pool.numbers), plan.validation.relatives)
            for number, fold in enumerate(in_folds, 1):
                gone = plan.validation.withheld(fold)
                pool = fitting.ranked(number, gone) if needs_ranker else data.pool.without(gone)
                by_row |= dict.fromkeys(fold, pool)
        return Fitted(data, by_row)
