"""The holdout phase: the chosen prompt beside the baselines, on rows that no choice has seen."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from app.engine.calling.scorer import Scorer
from app.engine.calling.stop_signal import StopSignal
from app.engine.job_data import JobData
from app.engine.stages.job_run import JobRun
from app.evaluation.verdict import Trial, judge_holdout
from app.scoring.field_scores import field_scores
from app.store import datasets
from app.store.calls import CallResult
from app.store.database import Database
from casebook._domain.job import Job
from casebook._domain.plan import Plan
from casebook._domain.recipe import Recipe
from casebook._domain.result import Baseline, Mistake, Result
from casebook._prompting.compose import Composed, Query, compose
from casebook._prompting.expected import gold
from casebook._prompting.fields import input_text
from casebook._prompting.pool import Pool

_MISTAKES_SHOWN = 50


async def probe_target(
    db: Database, job: Job, plan: Plan, scorer: Scorer, signal: StopSignal
) -> None:
    """Find a wrong `target_llm` before the search is paid for, with a call the holdout needs."""
    if plan.holdout_rows and job.spec.target_llm:
        rows = await asyncio.to_thread(
            datasets.rows_at, db, plan.holdout_dataset, plan.holdout_rows[:1]
        )
        [query] = [Query(row, number=number) for number, row in rows.items()]
        probe = await scorer.start(
            "holdout", compose(Recipe.fixed(()), Pool(job.spec.task, {}), query)
        )
        signal.check()
        if probe.inherited:
            await scorer.try_target()


def start_early(run: JobRun, batch: int) -> None:
    """Start a few baselines, which depend on no result, in the slots that a phase's end frees."""
    data = run.data
    size = data.job.spec.target.concurrency // 2
    rows = data.plan.holdout_rows
    for row in rows[: len(rows) // 2][batch * size : (batch + 1) * size]:
        for recipe in _baselines(data).values():
            run.scorer.start("holdout", _composed(data, recipe, row))


async def run_holdout(run: JobRun, result: Result) -> Result:
    data, rows, recipe = run.data, run.data.plan.holdout_rows, result.recipe
    baselines, chosen, ours = _baselines(data), [], []
    theirs: dict[Baseline, list[asyncio.Task[CallResult]]] = defaultdict(list)
    # Row by row, so that a budget that falls short costs the last rows and not a whole prompt.
    for row in rows:
        chosen.append(_composed(data, recipe, row))
        ours.append(run.scorer.start("holdout", chosen[-1]))
        for name, baseline in baselines.items():
            theirs[name].append(run.scorer.start("holdout", _composed(data, baseline, row)))
        await run.signal.sleep(0)

    selected = _trial(answered := await run.wait_for(ours))
    labels = [gold(data.task, data.rows["holdout"][row]) for row in rows]
    alike = (
        n for n, b in baselines.items() if (b.name, b.subsets) == (recipe.name, recipe.subsets)
    )
    holdout = judge_holdout(
        selected,
        {name: _trial(await run.wait_for(tasks)) for name, tasks in theirs.items()},
        labels if data.task.labels else None,
        await asyncio.to_thread(_classifier_scores, data, labels),
        same_as=next(alike, None),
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
        Mistake(row=composed.query.number, subset=list(composed.rows))
        for composed, score in zip(chosen, selected.scores, strict=True)
        if score is not None and score < 1
    ]
    holdout = holdout.model_copy(update={"mistakes": mistakes[:_MISTAKES_SHOWN]})
    if data.task.metric == "json":
        pairs = zip(answered, labels, strict=True)
        fields = field_scores((our.answer, right) for our, right in pairs if our.score is not None)
        with_fields = holdout.selected.model_copy(update={"fields": fields})
        holdout = holdout.model_copy(update={"selected": with_fields})
    return result.model_copy(update={"holdout": holdout})


def _baselines(data: JobData) -> dict[Baseline, Recipe]:
    search = data.job.spec.search
    baselines: dict[Baseline, Recipe] = {
        "zero_shot": Recipe.fixed(()),
        "random": Recipe(generator="random", shots=search.subset_size),
        "knn_pool": Recipe.of("knn-pool", search.subset_size),
    }
    if search.current:
        baselines["current"] = Recipe.current(search.current)
    return baselines


def _composed(data: JobData, recipe: Recipe, row: int) -> Composed:
    return compose(recipe, data.pool, data.query("holdout", row), data.job.spec.target)


def _trial(results: Sequence[CallResult]) -> Trial:
    return Trial([each.score for each in results], [each.prompt_tokens for each in results])


def _classifier_scores(data: JobData, labels: Sequence[str]) -> list[float] | None:
    pool, ranker = data.pool, data.pool.ranker
    if ranker is None or not ranker.has_labels:
        return None
    guessed = [
        ranker.classify(
            input_text(data.task, data.rows["holdout"][row]),
            pool.cosines(data.vectors["holdout"][row]),
        )
        for row in data.plan.holdout_rows
    ]
    like = pool.exemplars(pool.row_numbers(guessed))
    return [float(gold(data.task, row) == label) for row, label in zip(like, labels, strict=True)]
