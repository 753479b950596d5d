"""Runs a revision: it embeds the rows that are new, and fits the pool. It calls no model."""

import asyncio
from contextlib import suppress

from app.engine.stages.embed import embed_datasets
from app.engine.stages.job_run import JobRun
from app.planning.plan import RevisePlan
from app.pools.embedders import add_missing_digests
from app.pools.loading import fit_served
from app.store import jobs
from casebook.errors import Conflict, NotFound
from casebook.schemas.job import ReviseSpec
from casebook.schemas.result import Result

ReviseRun = JobRun[ReviseSpec, RevisePlan]


async def run(run: ReviseRun) -> Result:
    task, pool, result = run.spec.task, run.plan.pool, run.plan.result
    await asyncio.to_thread(_offer_earlier_vectors, run)
    await embed_datasets(run, task, pool, run.plan.datasets)
    # With labels, the ranker is also the classifier.
    with_ranker = bool(task.labels) or pool.recipe(result.recipe).picker.needs_ranker
    suspects = await asyncio.to_thread(fit_served, run.db, run.job, pool, with_ranker)
    return result.replace(suspect_rows=list(suspects), suggested_labels=list(suspects.values()))


def _offer_earlier_vectors(run: ReviseRun) -> None:
    """If the earlier job is gone, or had other weights, its rows are only embedded again."""
    with suppress(NotFound, Conflict):
        earlier = jobs.get(run.db, run.tenant, run.spec.revise)
        add_missing_digests(run.db, earlier.spec.task, jobs.inputs(run.db, earlier.id).plan.pool)
