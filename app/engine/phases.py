"""Takes a job through its phases, from wherever its last slice left it."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from app.domain.job import Job, Role
from app.domain.prompt import Prompt
from app.domain.result import Result
from app.engine.caller import Caller
from app.engine.generator_choice import choose_generator
from app.engine.halt import Brake, Halt
from app.engine.holdout import probe_target, run_holdout
from app.engine.ledger import Ledger
from app.engine.materials import Materials
from app.engine.prepare import embed_datasets
from app.engine.scorer import Scorer
from app.engine.search import Search
from app.engine.throttle import throttles
from app.engine.workshop import Workshop
from app.models.endpoints import connect
from app.prompting.render import render
from app.store import calls, checkpoints
from app.store.context import Context
from app.store.jobs import JobInputs


async def run_phases(
    context: Context, job: Job, inputs: JobInputs, ledger: Ledger, brake: Brake, in_doubt: bool
) -> Result:
    """`in_doubt` says that the job's last slice ended because of its endpoint."""
    if job.phase == "prepare":
        await embed_datasets(context.db, job, inputs.plan, ledger, brake)
    async with _workshop(context, job, inputs, ledger, brake, in_doubt) as shop:
        enter, phase = ledger.lease.enter, job.phase
        if phase == "prepare":
            await probe_target(shop)
            await ledger.write(enter, phase := "search")
        result = await asyncio.to_thread(checkpoints.bare_result, context.db, job.id)
        if phase == "search" or result is None:
            result, stop_reason = await (await asyncio.to_thread(Search, shop)).run()
            phase = "generator" if inputs.plan.generator_pairs else "holdout"
            await ledger.write(enter, phase, result, stop_reason=stop_reason)
        if phase == "generator":
            result = await choose_generator(shop, result)
            await ledger.write(enter, "holdout", result)
        return await run_holdout(shop, result)


@asynccontextmanager
async def _workshop(
    context: Context, job: Job, inputs: JobInputs, ledger: Ledger, brake: Brake, in_doubt: bool
) -> AsyncIterator[Workshop]:
    materials = await asyncio.to_thread(Materials.load, context.db, job, inputs.plan)
    marks = await asyncio.to_thread(calls.marks, context.db, job.id)
    ledger.holdout_calls = sum(k.split == "holdout" and not m.inherited for k, m in marks.items())

    def canary() -> Prompt:
        pool = materials.pool
        return render(materials.task, [], pool.rows[random.choice(pool.numbers)])

    async with AsyncExitStack() as clients:
        callers: dict[Role, Caller] = {}
        llms = context.vault.unseal(job.spec, inputs.secrets)
        throttle_of = throttles(llms, brake, called=inputs.dialects)
        for role, llm in llms.items():
            model = connect(llm, context.settings, inputs.dialects.get(role))
            clients.push_async_callback(model.aclose)
            callers[role] = Caller(
                model,
                llm,
                ledger,
                brake,
                throttle_of[role],
                canary=canary,
                backoff=context.settings.backoff_seconds,
                has_worked=role in inputs.dialects,
                in_doubt=in_doubt,
            )
        scorer = Scorer(materials, callers, ledger, brake, marks, dict(inputs.dialects))
        try:
            yield Workshop(context.db, materials, ledger, scorer, brake)
        except Exception as error:
            brake.apply(error)
            await scorer.drain()
            raise Halt from error
