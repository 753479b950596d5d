"""What the stages of one slice share."""

import asyncio
import random
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from app.engine.calling.job_caller import JobCaller
from app.engine.calling.ledger import Ledger
from app.engine.calling.scorers import scorer_for
from app.engine.calling.stop_signal import Halt, StopSignal
from app.engine.calling.trials import Trials
from app.models.endpoints import connect
from app.models.remote_scorer import ScorerClient
from app.planning.plan import Plan
from app.store import calls, datasets
from app.store.calls import CallResult
from app.store.context import Context
from app.store.database import Database
from app.store.jobs import JobInputs
from casebook.prompting.render import render
from casebook.schemas.job import Job, JobSpec
from casebook.schemas.llm import Role
from casebook.schemas.values import Row

SpecT = TypeVar("SpecT", bound=JobSpec, covariant=True)
PlanT = TypeVar("PlanT", bound=Plan, covariant=True)


@dataclass(frozen=True)
class JobRun(Generic[SpecT, PlanT]):
    db: Database
    tenant: str
    job: Job
    """As it was when the slice began."""
    spec: SpecT
    plan: PlanT
    ledger: Ledger
    trials: Trials
    signal: StopSignal

    async def wait_for(self, started: Iterable[asyncio.Task[CallResult]]) -> list[CallResult]:
        """Waits for trials.

        Raises if the slice was halted meanwhile, since results may then be missing.
        """
        results = await asyncio.gather(*started)
        self.signal.check()
        return results


AnyRun = JobRun[JobSpec, Plan]


@asynccontextmanager
async def open_run(
    context: Context,
    tenant: str,
    job: Job,
    inputs: JobInputs,
    ledger: Ledger,
    signal: StopSignal,
    after_outage: bool,
) -> AsyncIterator[AnyRun]:
    """Connects a job's models. If the block fails, the calls in flight are stored first."""
    db, task, backoff = context.db, job.spec.task, context.settings.backoff_seconds
    results = await asyncio.to_thread(calls.results, db, job.id)
    # A grade from the caller's scorer is stored as a call, but is not one.
    await ledger.open(
        await asyncio.to_thread(calls.counts, db, job.id, with_grades=not job.spec.scorer)
    )
    rows = await asyncio.to_thread(datasets.all_rows, db, inputs.plan.pool.dataset)

    def any_row() -> Row:
        return rows[random.choice(inputs.plan.pool.rows(len(rows)))]

    async with AsyncExitStack() as clients:
        spec = context.vault.unseal(job.spec, inputs.secrets)
        callers: dict[Role, JobCaller] = {}
        for role, llm in spec.llms.items():
            model = connect(llm, context.settings, inputs.dialects.get(role))
            clients.push_async_callback(model.aclose)
            callers[role] = JobCaller(
                model,
                backoff,
                plain_prompt=lambda: render(task, [], any_row()),
                has_worked=role in inputs.dialects,
                # A job may inherit what its endpoint took long ago, but not that it is still there.
                in_doubt=after_outage or not job.usage.calls,
            )
        client = ScorerClient(spec.scorer) if spec.scorer else None
        if client:
            clients.push_async_callback(client.aclose)
        scorer = scorer_for(job.spec, signal, client, backoff, any_row)
        trials = Trials(db, job, callers, scorer, ledger, signal, results, dict(inputs.dialects))
        try:
            yield JobRun(db, tenant, job, job.spec, inputs.plan, ledger, trials, signal)
        except Exception as error:
            signal.send(error)
            await trials.drain()
            raise Halt from error
