"""Takes a job through its phases, from wherever its last slice left it."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from app.domain.job import Job, Role
from app.domain.prompt import Prompt
from app.domain.result import Result
from app.engine.calling.caller import Caller
from app.engine.calling.ledger import Ledger
from app.engine.calling.scorer import Scorer
from app.engine.calling.stop_signal import Halt, StopSignal
from app.engine.calling.throttle import throttles
from app.engine.job_data import JobData
from app.engine.stages.generator_choice import choose_generator
from app.engine.stages.holdout import probe_target, run_holdout
from app.engine.stages.job_run import JobRun
from app.engine.stages.prepare import embed_datasets
from app.engine.stages.search import SubsetSearch
from app.models.endpoints import connect
from app.prompting.render import render
from app.store import calls, checkpoints
from app.store.context import Context
from app.store.jobs import JobInputs


async def run_phases(
    context: Context,
    job: Job,
    inputs: JobInputs,
    ledger: Ledger,
    signal: StopSignal,
    in_doubt: bool,
) -> Result:
    """`in_doubt` says that the job's last slice ended because of its endpoint."""
    if job.phase == "prepare":
        await embed_datasets(context.db, job, inputs.plan, ledger, signal)
    async with _job_run(context, job, inputs, ledger, signal, in_doubt) as run:
        enter, phase = ledger.lease.enter, job.phase
        if phase == "prepare":
            await probe_target(run)
            await ledger.write(enter, phase := "search")
        result = await asyncio.to_thread(checkpoints.bare_result, context.db, job.id)
        if phase == "search" or result is None:
            result, stop_reason = await (await asyncio.to_thread(SubsetSearch, run)).run()
            phase = "generator" if inputs.plan.generator_pairs else "holdout"
            await ledger.write(enter, phase, result, stop_reason=stop_reason)
        if phase == "generator":
            result = await choose_generator(run, result)
            await ledger.write(enter, "holdout", result)
        return await run_holdout(run, result)


@asynccontextmanager
async def _job_run(
    context: Context,
    job: Job,
    inputs: JobInputs,
    ledger: Ledger,
    signal: StopSignal,
    in_doubt: bool,
) -> AsyncIterator[JobRun]:
    data = await asyncio.to_thread(JobData.load, context.db, job, inputs.plan)
    results = await asyncio.to_thread(calls.results, context.db, job.id)
    ledger.holdout_calls = sum(k.split == "holdout" and not m.inherited for k, m in results.items())

    def canary() -> Prompt:
        pool = data.pool
        return render(data.task, [], pool.rows[random.choice(pool.numbers)])

    async with AsyncExitStack() as clients:
        callers: dict[Role, Caller] = {}
        llms = context.vault.unseal(job.spec, inputs.secrets)
        throttle_of = throttles(llms, signal, called=inputs.dialects)
        for role, llm in llms.items():
            model = connect(llm, context.settings, inputs.dialects.get(role))
            clients.push_async_callback(model.aclose)
            callers[role] = Caller(
                model,
                llm,
                ledger,
                signal,
                throttle_of[role],
                canary=canary,
                backoff=context.settings.backoff_seconds,
                has_worked=role in inputs.dialects,
                in_doubt=in_doubt,
            )
        scorer = Scorer(data, callers, ledger, signal, results, dict(inputs.dialects))
        try:
            yield JobRun(context.db, data, ledger, scorer, signal)
        except Exception as error:
            signal.send(error)
            await scorer.drain()
            raise Halt from error
