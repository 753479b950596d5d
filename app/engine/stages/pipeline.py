"""Takes a job through its phases, from wherever its last slice left it."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from app.engine.calling.caller import Caller
from app.engine.calling.grading import grader_for
from app.engine.calling.ledger import Ledger
from app.engine.calling.scorer import Scorer
from app.engine.calling.stop_signal import Halt, StopSignal
from app.engine.calling.throttle import throttles
from app.engine.job_data import JobData
from app.engine.stages.data_hints import add_hints
from app.engine.stages.evaluation import Against, run_evaluation
from app.engine.stages.fit import BackgroundFit
from app.engine.stages.holdout import probe_target, run_holdout
from app.engine.stages.job_run import JobRun
from app.engine.stages.prepare import embed_datasets
from app.engine.stages.race import RecipeRace
from app.engine.stages.search import SubsetSearch
from app.engine.stages.setup_check import SetupCheck
from app.engine.stages.teach import teach
from app.models.endpoints import connect
from app.models.remote_scorer import RemoteScorer
from app.store import calls, checkpoints, datasets
from app.store.context import Context
from app.store.jobs import JobInputs
from casebook.prompting.render import render
from casebook.schemas.job import Job
from casebook.schemas.llm import Role
from casebook.schemas.plan import Plan
from casebook.schemas.result import Result
from casebook.schemas.values import Row


async def run_phases(
    context: Context,
    tenant: str,
    job: Job,
    inputs: JobInputs,
    ledger: Ledger,
    signal: StopSignal,
    in_doubt: bool,
) -> Result:
    """`in_doubt` says that the job's last slice ended because of its endpoint."""
    db, plan, spec = context.db, inputs.plan, job.spec
    against = None
    if spec.against:
        against = await asyncio.to_thread(Against.load, db, tenant, spec.against, plan)
    if job.phase == "prepare":
        await embed_datasets(db, job, plan, ledger, signal)
        if against:
            await embed_datasets(db, against.job, against.plan, ledger, signal)
    # An evaluation knows what its endpoint took long ago, but not whether it is still there.
    in_doubt = in_doubt or not job.usage.calls
    async with _scorer(context, job, inputs, ledger, signal, in_doubt) as scorer:
        if job.phase == "prepare" and not spec.evaluate:
            await probe_target(db, job, plan, scorer, signal)
            await teach(db, job, plan, scorer, ledger, signal)
        result = await asyncio.to_thread(checkpoints.bare_result, db, job.id)
        data = await asyncio.to_thread(JobData.load, db, job, plan)
        run, fit = JobRun(db, data, ledger, scorer, signal), BackgroundFit(db, data, result)
        if job.phase == "prepare":
            await ledger.write(ledger.lease.enter, "holdout" if spec.evaluate else "search")
        if result is None or not (spec.evaluate or job.phase == "holdout"):
            result = await _choose(run, fit, result if job.phase == "generator" else None)
        run = replace(run, data=(await fit.ranked()).data)
        if spec.evaluate:
            return await run_evaluation(run, result, against)
        return await add_hints(run, await run_holdout(run, result), await fit.suspect_rows())


async def _choose(run: JobRun, fit: BackgroundFit, result: Result | None) -> Result:
    """`result` is the search's, if an earlier slice finished that."""
    ledger, plan, setup_check = run.ledger, run.data.plan, SetupCheck(run)
    race = await asyncio.to_thread(RecipeRace, run, fit, setup_check)
    ended = {}
    if result is None:
        search = await asyncio.to_thread(SubsetSearch, run, setup_check)
        await _search(plan, search, race)
        result, ended["stop_reason"] = search.conclude()
        if plan.generator_pairs:
            await ledger.write(ledger.lease.enter, "generator", result, **ended)
    result = await race.finish(result)
    await setup_check.conclude()
    await ledger.write(ledger.lease.enter, "holdout", result, **ended)
    return result


async def _search(plan: Plan, search: SubsetSearch, race: RecipeRace) -> None:
    """The search opens, and gets more of its budget the likelier it is to win the race."""
    if not race.has_started:
        await search.spend(plan.opening_pairs)
    if plan.opening_pairs and plan.screen_pairs:
        share = await race.screen(search.most_pairs)
        earned = round(share * max(search.most_pairs - plan.opening_pairs, 0))
        await search.spend(None if share == 1 else plan.opening_pairs + earned)


@asynccontextmanager
async def _scorer(
    context: Context,
    job: Job,
    inputs: JobInputs,
    ledger: Ledger,
    signal: StopSignal,
    in_doubt: bool,
) -> AsyncIterator[Scorer]:
    task, backoff = job.spec.task, context.settings.backoff_seconds
    results = await asyncio.to_thread(calls.results, context.db, job.id)
    ledger.holdout_calls = sum(
        key.split == "holdout" and not each.inherited and not (key.judge and job.spec.scorer)
        for key, each in results.items()
    )
    rows = await asyncio.to_thread(datasets.all_rows, context.db, inputs.plan.pool_dataset)

    def any_row() -> Row:
        return rows[random.choice(inputs.plan.pool_rows(len(rows)))]

    async with AsyncExitStack() as clients:
        callers: dict[Role, Caller] = {}
        spec = context.vault.unseal(job.spec, inputs.secrets)
        llms = spec.llms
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
                canary=lambda: render(task, [], any_row()),
                backoff=backoff,
                has_worked=role in inputs.dialects,
                in_doubt=in_doubt,
            )
        remote = None
        if spec.scorer:
            clients.push_async_callback((remote := RemoteScorer(spec.scorer)).aclose)
        grader, dialects = grader_for(task, signal, remote, backoff, any_row), dict(inputs.dialects)
        scorer = Scorer(context.db, job, callers, grader, ledger, signal, results, dialects)
        try:
            yield scorer
        except Exception as error:
            signal.send(error)
            await scorer.drain()
            raise Halt from error
