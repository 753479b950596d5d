"""Runs an evaluation: it embeds the new rows, and scores them as a holdout."""

import asyncio
from functools import partial

from app.engine.evaluate.classifying import classify, score_classifier
from app.engine.evaluate.comparing import EvaluateRun, compare_models, scored_roles
from app.engine.evaluate.models import replies_alike
from app.engine.stages.embed import embed_datasets
from app.engine.stages.holdout import Rival, Start, score_holdout
from app.evaluation.summary import summarise_evaluation
from app.pools.loading import load_pool, load_rows
from app.store import checkpoints, jobs
from app.store.calls import CallResult
from casebook.answering.answerers import ByCascade
from casebook.prompting.compose import Composer, compose
from casebook.prompting.recipe import Recipe
from casebook.schemas.cascade import CLASSIFIER
from casebook.schemas.result import Baseline, Result


async def run(run: EvaluateRun) -> Result:
    db, spec, plan = run.db, run.spec, run.plan
    result = await asyncio.to_thread(checkpoints.required_result, db, run.job)
    recipe = plan.pool.recipe(result.recipe)
    if run.job.phase == "prepare":
        await embed_datasets(run, spec.task, plan.pool, plan.datasets)
    baselines: dict[Baseline, Rival] = {}
    if spec.against:
        baselines["current"] = Rival(await _prepare_against(run, spec.against, recipe))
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
    cascade = None
    if scored := plan.cascade:
        asks_with = plan.pool.recipe(result.recipe_by_id(scored.cascade.recipe))
        cascade = ByCascade(asks_with, scored.join, scored.cascade)
    holdout = await score_holdout(run, pool, rows, recipe, baselines, summarise, cascade)
    return result.replace(holdout=holdout)


async def _prepare_against(run: EvaluateRun, job_id: str, our_recipe: Recipe) -> Start:
    """Loads the job that this one is against, which has its own task, pool and embeddings."""
    db, spec, new_rows = run.db, run.spec, run.plan.holdout.dataset
    job = await asyncio.to_thread(jobs.get, db, run.tenant, job_id)
    # Both jobs' replies keep their units, or the one that drops them would score higher.
    task = job.spec.task.replace(has_units=spec.task.has_units)
    job = job.replace(spec=job.spec.replace(task=task))
    plan = (await asyncio.to_thread(jobs.inputs, db, job_id)).plan.pool
    plan = plan.beside(new_rows, run.plan.pool.unembedded.get(new_rows, []))
    if run.job.phase == "prepare":
        await embed_datasets(run, task, plan, {plan.dataset, new_rows})
    rows = await asyncio.to_thread(load_rows, db, task, plan, new_rows)
    if run.plan.against_recipe == CLASSIFIER:
        pool = await asyncio.to_thread(load_pool, db, job, plan, with_ranker=True)
        return lambda ours: classify(pool, Composer(pool, rows.query(ours.query.number)))
    result = await asyncio.to_thread(checkpoints.required_result, db, job)
    recipe = plan.recipe(result.recipe_by_id(run.plan.against_recipe))
    with_ranker = recipe.picker.needs_ranker
    pool = await asyncio.to_thread(load_pool, db, job, plan, with_ranker=with_ranker)
    reads_alike = task.model_copy(update={"spellings": spec.task.spellings}) == spec.task
    their_llm = spec.llms["against_llm"]
    alike = [role for role in scored_roles(spec) if replies_alike(spec.llms[role], their_llm)]

    def start(composer: Composer) -> asyncio.Task[CallResult]:
        ours = composer.compose(our_recipe)
        theirs = compose(recipe, pool, rows.query(composer.query.number), their_llm)
        # One request to one model is paid for once.
        if alike and reads_alike and theirs.prompt == ours.prompt:
            return run.trials.start("holdout", ours, role=alike[0])
        return run.trials.start("holdout", theirs, role="against_llm")

    return start
