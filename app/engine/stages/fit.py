"""Fits on the pool in a thread, so that calls go out meanwhile."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from app.engine.job_data import JobData
from app.evaluation.splits import folds
from app.store.database import Database
from app.store.fitting import Fitting
from casebook.prompting.pool import Pool
from casebook.schemas.recipe import FITTED
from casebook.schemas.result import Result


@dataclass(frozen=True)
class Ranked:
    data: JobData
    """Its pool has a ranker, if the job needs one."""
    race_pools: dict[int, Pool]
    """By row. No row is scored with a pool that holds it, or a ranker that learnt its answer."""


class BackgroundFit:
    """If the slice ends first, the thread goes on, and stores its rankers for the next."""

    def __init__(self, db: Database, data: JobData, result: Result | None) -> None:
        """`result` is what the job has found so far."""
        self._db, self._data = db, data
        self._generators = {*data.plan.generators, *([result.generator] if result else [])}
        fitting, thread = Fitting(db, data.job.id, data.pool), ThreadPoolExecutor(1, "fit")
        self._ranked = thread.submit(self._rank, fitting)
        # They are cheap beside the first fit, but not worth a fit in every later slice.
        is_first = data.job.phase == "prepare" and not data.job.spec.evaluate
        self._suspects = thread.submit(fitting.suspect_rows) if is_first else None
        thread.submit(fitting.close)
        # The slice's loop waits for this, so that no fit outlives its place in the worker.
        asyncio.get_running_loop().run_in_executor(None, thread.shutdown)

    async def ranked(self) -> Ranked:
        return await asyncio.wrap_future(self._ranked)

    async def suspect_rows(self) -> list[int]:
        def find() -> list[int]:
            with Fitting(self._db, self._data.job.id, self._data.pool) as fitting:
                return fitting.suspect_rows()

        return await (
            asyncio.wrap_future(self._suspects) if self._suspects else asyncio.to_thread(find)
        )

    def _rank(self, fitting: Fitting) -> Ranked:
        data, job, plan = self._data, self._data.job, self._data.plan
        is_fitted = not self._generators.isdisjoint(FITTED)
        # With labels, the ranker is also the classifier that the holdout reports.
        if is_fitted or (data.task.labels and plan.holdout_rows):
            data = replace(data, pool=fitting.ranked())
        by_row = dict.fromkeys(plan.race_rows, data.pool)
        is_racing = plan.generator_pairs and job.phase != "holdout" and not job.spec.evaluate
        if is_racing and plan.cross_fitted:
            for number, fold in enumerate(folds(plan.race_rows, len(data.pool.numbers)), 1):
                pool = fitting.ranked(number, fold) if is_fitted else data.pool.without(fold)
                by_row |= dict.fromkeys(fold, pool)
        return Ranked(data, by_row)
