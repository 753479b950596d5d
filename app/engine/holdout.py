"""The holdout phase: the chosen prompt beside the baselines, on rows that no choice has seen."""

import asyncio
from collections import defaultdict

import numpy as np

from app.domain.result import Baseline, Mistake, Result, Routing
from app.domain.values import Subset
from app.engine.materials import Materials
from app.engine.workshop import Workshop
from app.evaluation.verdict import judge_holdout
from app.prompting.answers import gold
from app.store.calls import Mark

_MISTAKES_SHOWN = 50


async def probe_target(shop: Workshop) -> None:
    """Find a wrong `target_llm` before the search is paid for, with a call the holdout needs."""
    rows = shop.materials.plan.holdout_rows
    if rows and shop.materials.job.spec.target_llm:
        [mark] = await shop.marks_of([shop.scorer.start("holdout", (), rows[0])])
        if mark.inherited:
            await shop.scorer.try_target()


def start_early(shop: Workshop, batch: int) -> None:
    """Start a few baselines, which depend on no result, in the slots that a phase's end frees."""
    materials = shop.materials
    size = materials.job.spec.target.concurrency // 2
    rows = materials.plan.holdout_rows
    for row in rows[: len(rows) // 2][batch * size : (batch + 1) * size]:
        for subset in _baselines(materials, row).values():
            shop.scorer.start("holdout", subset, row)


async def run_holdout(shop: Workshop, result: Result) -> Result:
    materials, rows = shop.materials, shop.materials.plan.holdout_rows
    ranked = [subset.rows for subset in result.subsets]
    chosen, ours = [], []
    theirs: dict[Baseline, list[asyncio.Task[Mark]]] = defaultdict(list)
    # Row by row, so that a budget that falls short costs the last rows and not a whole prompt.
    for row in rows:
        chosen.append(materials.routed(result.routing, ranked, "holdout", row))
        ours.append(shop.scorer.start("holdout", chosen[-1], row))
        for name, subset in _baselines(materials, row).items():
            theirs[name].append(shop.scorer.start("holdout", subset, row))
        await shop.brake.sleep(0)

    selected = [mark.score for mark in await shop.marks_of(ours)]
    baselines = {
        name: [mark.score for mark in await shop.marks_of(theirs[name])] for name in theirs
    }
    labels = [gold(materials.task, materials.rows["holdout"][row]) for row in rows]
    holdout = judge_holdout(
        selected, baselines, labels if materials.task.labels else None, result.generator
    )
    if (scored := holdout.rows if holdout else 0) < len(rows):
        await shop.ledger.warn(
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


def _baselines(materials: Materials, row: int) -> dict[Baseline, Subset]:
    search, pool = materials.job.spec.search, materials.pool
    rng = np.random.default_rng([search.seed, row])
    drawn = pool.row_numbers(rng.choice(len(pool.numbers), search.shots, replace=False).tolist())
    baselines: dict[Baseline, Subset] = {
        "zero_shot": (),
        "random": materials.fitted(drawn, "holdout", row),
        "knn_pool": materials.routed(Routing(generator="knn-pool"), [], "holdout", row),
    }
    if search.current:
        baselines["current"] = materials.fitted(tuple(search.current), "holdout", row)
    return baselines
