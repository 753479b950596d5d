"""Scores a recipe beside its baselines, on rows that no choice has seen."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from app.cascade.cases import Cases
from app.engine.calling.trials import UNPAID
from app.engine.stages.held_out_cascade import costs_of, score_cascade
from app.engine.stages.job_run import AnyRun
from app.evaluation.advice import LEAST_SCORED
from app.evaluation.holdout_scores import HeldOutRows, RowScores, judge_holdout
from app.pools.loading import EmbeddedRows
from app.scoring.field_scores import field_scores
from app.store.calls import CallResult
from casebook.answering.answerers import ByCascade
from casebook.prompting.compose import Composed, Composer
from casebook.prompting.expected import gold
from casebook.prompting.pool import Pool
from casebook.prompting.recipe import Recipe
from casebook.retrieval.opinion import Opinion
from casebook.schemas.result import Baseline, Confusion, Holdout, HoldoutScores, Mistake
from casebook.schemas.task import Task

_CONFUSIONS_KEPT = 10
_ROWS_A_CRASH_MAY_COST = 10

Start = Callable[[Composer], asyncio.Task[CallResult]]
"""Starts a trial on a holdout row."""


class Rival(NamedTuple):
    start: Start
    recipe: str | None = None
    """The id of the job's own recipe that it is, if it is one."""
    predict: Start | None = None
    """Of another job, if its predictions are to be compared with ours too."""


class _Answered(NamedTuple):
    asked: Composed
    result: CallResult
    expected: str


async def score_holdout(
    run: AnyRun,
    pool: Pool,
    held_out: EmbeddedRows,
    recipe: Recipe,
    baselines: Mapping[Baseline, Rival],
    summarise: Callable[[HoldoutScores], str],
    cascade: ByCascade | None = None,
    answer: Start | None = None,
) -> Holdout | None:
    """Scores the recipe and its baselines on the holdout. None if no row could be scored.

    `answer` takes the place of the recipe's own trials.
    """
    task, rows = run.spec.task, run.plan.holdout.rows
    asked, ours, opinions, steps = [], [], [], []
    predict = baselines["current"].predict if "current" in baselines else None
    their_predictions = []
    theirs: dict[Baseline, list[asyncio.Task[CallResult]]] = defaultdict(list)
    # Row by row, so that a budget that falls short costs the last rows and not a whole prompt.
    for row in rows:
        composer = Composer(pool, held_out.query(row), run.spec.target)
        asked.append(composer.compose(recipe))
        ours.append(answer(composer) if answer else run.trials.start("holdout", asked[-1]))
        for name, rival in baselines.items():
            theirs[name].append(rival.start(composer))
        if pool.has_classifier:
            opinions.append(composer.opinion)
        if cascade:
            steps.append(cascade.start(composer))
        if predict:
            their_predictions.append(predict(composer))
        await run.signal.sleep(0)

    expected = [gold(task, each.query.row) for each in asked]
    classified = [
        float(each.label == label) for each, label in zip(opinions, expected, strict=False)
    ]
    # Its calls go out last, so that a budget that falls short does not cost the advice.
    cascaded = await score_cascade(run, steps, expected) if cascade else None
    results = await run.wait_for(ours)
    answered = map(_Answered, asked, results, expected)
    scored = [each for each in answered if each.result.score is not None]
    rivals = {
        # Trials of one prompt are one task, so this holds only for the same prompt on every row.
        name: _row_scores(await run.wait_for(tasks), baselines[name].recipe, tasks == ours)
        for name, tasks in theirs.items()
    }
    by_row = zip(ours, *theirs.values(), strict=True)
    paid = sum(all(trial.result() != UNPAID for trial in trials) for trials in by_row)
    if paid < len(rows):
        for_advice = LEAST_SCORED * len(rows)
        after_losses = max(min(for_advice, len(rows) - _ROWS_A_CRASH_MAY_COST), 1)
        run.ledger.check_enough("score the holdout", paid, for_advice, after_losses)
    about = HeldOutRows(
        expected,
        has_labels=bool(task.labels),
        average=task.average,
        looks=run.plan.holdout.looks,
        groups=run.plan.holdout.groups,
        classifier=RowScores(classified) if classified else None,
        cascade=cascaded.scores if cascaded else None,
        their_predictions=_row_scores(await run.wait_for(their_predictions)) if predict else None,
        frequencies=_frequencies(run, opinions, expected),
        fields=_field_scores(task, scored),
        earlier=run.plan.holdout.earlier,
        earlier_cascade=run.plan.holdout.earlier_cascade,
    )
    selected = replace(_row_scores(results), costs=costs_of(run, results))
    scores = judge_holdout(selected, rivals, about)
    if (count := scores.rows if scores else 0) < len(rows):
        await run.ledger.warn(
            "holdout_incomplete",
            f"{count} of the {len(rows)} holdout rows were scored with every prompt. On the rest "
            "the endpoint was down, or the budget had run out.",
        )
    if scores is None:
        return None
    if cascaded and scores.cascade:
        scores = scores.replace(cascade=cascaded.with_mistakes(scores.cascade))
    wrong = [each for each in scored if each.result.score != 1]
    return Holdout(
        **dict(scores),
        summary=summarise(scores),
        mistakes=[Mistake(row=e.asked.query.number, subset=list(e.asked.rows)) for e in wrong],
        wrong=len(wrong),
        confusions=_confusions(task, wrong),
    )


def _frequencies(run: AnyRun, opinions: Sequence[Opinion], expected: Sequence[str]) -> list[float]:
    """Where labels weigh equally, a holdout that we split off has extra rows of the rare ones."""
    is_split_off = run.plan.holdout.dataset == run.plan.pool.dataset
    if not (opinions and is_split_off and run.spec.task.average == "labels"):
        return []
    return list(Cases(opinions, expected, "labels").frequencies.tolist())


def _row_scores(
    results: Sequence[CallResult], recipe: str | None = None, is_served: bool = False
) -> RowScores:
    return RowScores(
        scores=[each.score for each in results],
        tokens=[each.prompt_tokens for each in results],
        faults=[each.fault for each in results],
        recipe=recipe,
        is_served=is_served,
    )


def _field_scores(task: Task, scored: Sequence[_Answered]) -> dict[str, float]:
    if task.metric != "json":
        return {}
    return field_scores((each.result.answer, each.expected) for each in scored)


def _confusions(task: Task, wrong: Sequence[_Answered]) -> list[Confusion]:
    if not (labels := set(task.labels)):
        return []
    counts = Counter(
        (each.expected, each.result.answer if each.result.answer in labels else None)
        for each in wrong
    )
    return [
        Confusion(expected=expected, answer=answer, rows=count)
        for (expected, answer), count in counts.most_common(_CONFUSIONS_KEPT)
    ]
