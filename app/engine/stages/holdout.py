"""The holdout phase: the chosen prompt beside the baselines, on rows that no choice has seen."""

import asyncio
from collections import defaultdict

import numpy as np

from app.domain.result import Baseline, Mistake, Result, Routing
from app.domain.values import Subset
from app.engine.job_data import JobData
from app.engine.stages.job_run import JobRun
from app.evaluation.verdict import judge_holdout
from app.prompting.answers import gold
from app.store.calls import CallResult

_MISTAKES_SHOWN = 50


async def probe_target(run: JobRun) -> None:
    """Find a wrong `target_llm` before the search is paid for, with a call the holdout needs."""
    rows = run.data.plan.holdout_rows
    if rows and run.data.job.spec.target_llm:
        [each] = await run.wait_for(
            [run.scorer.start("holdout", run.data.asked("holdout", (), rows[0]))]
        )
        if each.inherited:
            await run.scorer.try_target()


def start_early(run: JobRun, batch: int) -> None:
    """Start a few baselines, which depend on no result, in the slots that a phase's end frees."""
    data = run.data
    size = data.job.spec.target.concurrency // 2
    rows = data.plan.holdout_rows
    for row in rows[: len(rows) // 2][batch * size : (batch + 1) * size]:
        for subset in _baselines(data, row).values():
            run.scorer.start("holdout", run.data.asked("holdout", subset, row))


async def run_holdout(run: JobRun, result: Result) -> Result:
    data, rows = run.data, run.data.plan.holdout_rows
    ranked = [subset.rows for subset in result.subsets]
    chosen, ours = [], []
    theirs: dict[Baseline, list[asyncio.Task[CallResult]]] = defaultdict(list)
    # Row by row, so that a budget that falls short costs the last rows and not a whole prompt.
    for row in rows:
        chosen.append(data.routed(result.routing, ranked, "holdout", row))
        ours.append(run.scorer.start("holdout", run.data.asked("holdout", chosen[-1], row)))
        for name, subset in _baselines(data, row).items():
            theirs[name].append(run.scorer.start("holdout", run.data.asked("holdout", subset, row)))
        await run.signal.sleep(0)

    selected = [each.score for each in await run.wait_for(ours)]
    baselines = {name: [each.score for each in await run.wait_for(theirs[name])] for name in theirs}
    labels = [gold(data.task, data.rows["holdout"][row]) for row in rows]
    holdout = judge_holdout(
        selected, baselines, labels if data.task.labels else None, result.generator
    )
    if (scored := holdout.rows if holdout else 0) < len(rows):
        await run.ledger.warn(
            "holdout_incomplete",
            f"{scored} of the {len(rows)} holdout rows were scored with every prompt. On the rest "
            "a call failed, or the budget had run out.",
        )
    if holdout is None:
        return result
    mistakes = [
        Mistake(row=row, subset=list(subset))
        for row, subset, score in zip(rows, chosen, selected, strict=True)
        if score is not None and score < 1
    ]
    holdout = holdout.model_copy(update={"mistakes": mistakes[:_MISTAKES_SHOWN]})
    return result.model_copy(update={"holdout": holdout})


def _baselines(data: JobData, row: int) -> dict[Baseline, Subset]:
    search, pool = data.job.spec.search, data.pool
    rng = np.random.default_rng([search.seed, row])
    drawn = pool.row_numbers(rng.choice(len(pool.numbers), search.shots, replace=False).tolist())
    baselines: dict[Baseline, Subset] = {
        "zero_shot": (),
        "random": data.fitted(drawn, "holdout", row),
        "knn_pool": data.routed(Routing(generator="knn-pool"), [], "holdout", row),
    }
    if search.current:
        baselines["current"] = data.fitted(tuple(search.current), "holdout", row)
    return baselines
