"""Scores a job's classifier in the place of a prompt, with no call."""

import asyncio
from collections.abc import Mapping
from functools import partial

from app.engine.stages.holdout import Rival, score_holdout
from app.engine.stages.job_run import AnyRun
from app.evaluation.summary import summarise_evaluation
from app.pools.loading import EmbeddedRows
from app.store.calls import CallResult
from casebook.answering.answerers import ByClassifier
from casebook.prompting.compose import Composer
from casebook.prompting.expected import gold
from casebook.prompting.pickers import PICKERS
from casebook.prompting.pool import Pool
from casebook.prompting.recipe import Recipe
from casebook.schemas.cascade import CLASSIFIER
from casebook.schemas.result import Baseline, Holdout


def classify(pool: Pool, composer: Composer) -> asyncio.Task[CallResult]:
    """The classifier's answer to a row, as a trial."""
    answer = ByClassifier().start(composer).answer
    result = CallResult(answer, float(answer == gold(pool.task, composer.query.row)), None)
    return asyncio.create_task(asyncio.sleep(0, result))


async def score_classifier(
    run: AnyRun, pool: Pool, rows: EmbeddedRows, baselines: Mapping[Baseline, Rival]
) -> Holdout | None:
    no_examples, answer = Recipe(PICKERS["zero-shot"].of(0, [])), partial(classify, pool)
    holdout = await score_holdout(
        run, pool, rows, no_examples, baselines, lambda _: "", answer=answer
    )
    if holdout is None:
        return None
    holdout = holdout.replace(selected=holdout.selected.replace(recipe=CLASSIFIER, cost_per_1000=0))
    return holdout.replace(summary=summarise_evaluation(holdout, run.spec.current_name))
