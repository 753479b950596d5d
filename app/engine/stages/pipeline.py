"""Takes a job through its phases, from wherever its last slice left it."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from app.domain.job import Job, Role
from app.domain.plan import Plan
from app.domain.prompt import Prompt
from app.domain.recipe import FITTED
from app.domain.result import Result
from app.engine.calling.caller import Caller
from app.engine.calling.ledger import Ledger
from app.engine.calling.scorer import Scorer
from app.engine.calling.stop_signal import Halt, StopSignal
from app.engine.calling.throttle import throttles
from app.engine.job_data import JobData
from app.engine.stages.holdout import probe_target, run_holdout
from app.engine.stages.job_run import JobRun
from app.engine.stages.prepare import embed_datasets
from app.engine.stages.race import RecipeRace
from app.engine.stages.search import SubsetSearch
from app.engine.stages.setup_check import SetupCheck
from app.models.endpoints import connect
from app.prompting.render import render
from app.store import calls, checkpoints, rankers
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
        if phase != "holdout" or result is None:
            setup_check = SetupCheck(run)
            race = await asyncio.to_thread(RecipeRace, run, setup_check)
            ended = {}
            if phase == "search" or result is None:
                search = await asyncio.to_thread(SubsetSearch, run, setup_check)
                await _search(inputs.plan, search, race)
                result, ended["stop_reason"] = search.conclude()
                if inputs.plan.generator_pairs:
                    await ledger.write(enter, "generator", result, **ended)
            result = await race.finish(result)
            await setup_check.conclude()
            await ledger.write(enter, "holdout", result, **ended)
        await ledger.write(rankers.remove_folds, context.db, job.id)
        return await run_holdout(run, result)


async def _search(plan: Plan, search: SubsetSearch, race: RecipeRace) -> None:
    """The search opens, and gets more of its budget the likelier it is to win the race."""
    if not race.has_started:
        await search.spend(plan.opening_pairs)
    if plan.opening_pairs and plan.screen_pairs:
        share = await race.screen(search.most_pairs)
        earned = round(share * max(search.most_pairs - plan.opening_pairs, 0))
        await search.spend(None if share == 1 else plan.opening_pairs + earned)


@asynccontextmanager
async def _job_run(
    context: Context,
    job: Job,
    inputs: JobInputs,
    ledger: Ledger,
    signal: StopSignal,
    in_doubt: bool,
) -> AsyncIterator[JobRun]:
    plan = inputs.plan
    # With labels, the ranker is also the classifier that the holdout reports.
    ranked = bool(
        set(plan.generators) & set(FITTED) or (job.spec.task.labels and plan.holdout_rows)
    )
    data = await asyncio.to_thread(JobData.load, context.db, job, plan, ranked)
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
