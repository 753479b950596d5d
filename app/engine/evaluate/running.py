"""Runs an evaluation: it embeds the new rows, and scores them as a holdout."""

import asyncio
from functools import partial

from app.engine.evaluate.against import OtherJob
from app.engine.evaluate.classifying import score_classifier
from app.engine.evaluate.comparing import EvaluateRun, compare_models
from app.engine.stages.embed import embed_datasets
from app.engine.stages.holdout import Rival, score_holdout
from app.evaluation.summary import summarise_evaluation
from app.pools.loading import load_pool, load_rows
from app.store import checkpoints
from casebook.prompting.compose import compose
from casebook.schemas.cascade import CLASSIFIER
from casebook.schemas.result import Baseline, Result


async def run(run: EvaluateRun) -> Result:
    db, spec, plan = run.db, run.spec, run.plan
    result = await asyncio.to_thread(checkpoints.required_result, db, run.job)
    recipe = plan.pool.recipe(result.recipe)
    cascade = plan.cascade.answerer(plan.pool, result) if plan.cascade else None
    asks_with = [cascade.recipe] if cascade else []
    if run.job.phase == "prepare":
        await embed_datasets(run, spec.task, plan.pool, plan.datasets)
    baselines: dict[Baseline, Rival] = {}
    if spec.against:
        other = await OtherJob.load(run, spec.against, [recipe, *asks_with])
        predict = other.predict if cascade or other.cascade else None
        baselines["current"] = Rival(other.answer, predict=predict)
    if run.job.phase == "prepare":
        await run.ledger.write(run.ledger.lease.enter, "holdout")

    # With labels, the ranker is also the classifier that the holdout reports.
    with_ranker = recipe.picker.needs_ranker or bool(spec.task.labels)
    pool = await asyncio.to_thread(load_pool, db, run.job, plan.pool, with_ranker=with_ranker)
    rows = await asyncio.to_thread(load_rows, db, spec.task, plan.pool, plan.holdout.dataset)
    if spec.recipe == CLASSIFIER:
        return result.replace(holdout=await score_classifier(run, pool, rows, baselines))
    if spec.compare:
        prompts = (compose(recipe, pool, rows.query(row), spec.target) for row in plan.holdout.rows)
        result = await compare_models(run, result, await asyncio.to_thread(list, prompts))
        if result.models[0].error:
            return result
    summarise = partial(summarise_evaluation, against=spec.current_name)
    holdout = await score_holdout(run, pool, rows, recipe, baselines, summarise, cascade)
    return result.replace(holdout=holdout)
