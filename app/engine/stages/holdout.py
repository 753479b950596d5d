"""The holdout phase: the chosen prompt beside the baselines, on rows that no choice has seen."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np

from app.engine.calling.scorer import Scorer
from app.engine.calling.stop_signal import StopSignal
from app.engine.job_data import JobData
from app.engine.stages.job_run import JobRun
from app.evaluation.verdict import Trial, judge_holdout
from app.scoring.field_scores import field_scores
from app.store import datasets
from app.store.calls import CallResult
from app.store.database import Database
from casebook.prompting.compose import Composed, Composer, Query, compose
from casebook.prompting.expected import gold
from casebook.prompting.fields import input_text
from casebook.prompting.pool import Pool
from casebook.schemas.job import Job
from casebook.schemas.plan import Plan
from casebook.schemas.recipe import Recipe
from casebook.schemas.result import Baseline, Confusion, Holdout, Mistake, Result
from casebook.schemas.task import Task

_CONFUSIONS_KEPT = 10

Start = Callable[[Composer], asyncio.Task[CallResult]]
"""Starts a baseline on a holdout row."""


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


def start_early(run: JobRun) -> None:
    """Start a few baselines, which depend on no result, in the slots that a step's end frees."""
    data = run.data
    for row in islice(run.early_rows, 2 * data.job.spec.target.concurrency // 5):
        for composed in map(data.composer("holdout", row).compose, _baselines(data).values()):
            run.scorer.start("holdout", composed)


async def run_holdout(run: JobRun, result: Result) -> Result:
    """The chosen recipe beside the free prompts."""
    baselines, recipe = _baselines(run.data), result.recipe

    def start(baseline: Recipe, composer: Composer) -> asyncio.Task[CallResult]:
        return run.scorer.start("holdout", composer.compose(baseline))

    alike = (
        n for n, b in baselines.items() if (b.name, b.subsets) == (recipe.name, recipe.subsets)
    )
    starts: dict[Baseline, Start] = {name: partial(start, b) for name, b in baselines.items()}
    return await score_beside(run, result, starts, next(alike, None))


async def score_beside(
    run: JobRun,
    result: Result,
    baselines: Mapping[Baseline, Start],
    same_as: Baseline | None = None,
) -> Result:
    """`same_as` is the baseline that the result's recipe is, if it is one."""
    data, rows, chosen, ours = run.data, run.data.plan.holdout_rows, [], []
    theirs: dict[Baseline, list[asyncio.Task[CallResult]]] = defaultdict(list)
    # Row by row, so that a budget that falls short costs the last rows and not a whole prompt.
    for row in rows:
        composer = data.composer("holdout", row)
        chosen.append(composer.compose(result.recipe))
        ours.append(run.scorer.start("holdout", chosen[-1]))
        for name, start in baselines.items():
            theirs[name].append(start(composer))
        await run.signal.sleep(0)

    selected = _trial(answered := await run.wait_for(ours))
    labels = [gold(data.task, data.rows["holdout"][row]) for row in rows]
    holdout = judge_holdout(
        selected,
        {name: _trial(await run.wait_for(tasks)) for name, tasks in theirs.items()},
        labels if data.task.labels else None,
        await asyncio.to_thread(_classifier_scores, data, labels),
        same_as,
    )
    if (scored := holdout.rows if holdout else 0) < len(rows):
        await run.ledger.warn(
            "holdout_incomplete",
            f"{scored} of the {len(rows)} holdout rows were scored with every prompt. On the rest "
            "a call failed, or the budget had run out.",
        )
    if holdout is None:
        return result
    details = _details(data.task, holdout, list(zip(chosen, answered, labels, strict=True)))
    return result.model_copy(update={"holdout": holdout.model_copy(update=details)})


def _details(
    task: Task, holdout: Holdout, rows: Sequence[tuple[Composed, CallResult, str]]
) -> dict[str, object]:
    """What went wrong where, given each row's prompt, its result and its right answer."""
    scored = [(asked, got, right) for asked, got, right in rows if got.score is not None]
    wrong = [(asked, got, right) for asked, got, right in scored if got.score != 1]
    details: dict[str, object] = {
        "mistakes": [Mistake(row=each.query.number, subset=list(each.rows)) for each, *_ in wrong],
        "wrong": len(wrong),
    }
    if labels := set(task.labels):
        pairs = Counter(
            (right, got.answer if got.answer in labels else None) for _, got, right in wrong
        )
        details["confusions"] = [
            Confusion(expected=right, answer=answer, rows=count)
            for (right, answer), count in pairs.most_common(_CONFUSIONS_KEPT)
        ]
    if task.metric == "json":
        fields = field_scores((got.answer, right) for _, got, right in scored)
        details["selected"] = holdout.selected.model_copy(update={"fields": fields})
    return details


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


def _trial(results: Sequence[CallResult]) -> Trial:
    return Trial([each.score for each in results], [each.prompt_tokens for each in results])


def _classifier_scores(data: JobData, labels: Sequence[str]) -> list[float] | None:
    pool, ranker = data.pool, data.pool.ranker
    if ranker is None or not ranker.has_labels:
        return None
    # The guess reads only the landmarks' cosines, which spares a pass over a large pool.
    landmarks = pool.vectors[pool.numbers[ranker.landmarks]]
    cosines, guessed = np.zeros(len(pool.numbers), np.float32), []
    for row in data.plan.holdout_rows:
        cosines[ranker.landmarks] = landmarks @ data.vectors["holdout"][row]
        guessed.append(ranker.classify(input_text(data.task, data.rows["holdout"][row]), cosines))
    like = pool.exemplars(pool.row_numbers(guessed))
    return [float(gold(data.task, row) == label) for row, label in zip(like, labels, strict=True)]
