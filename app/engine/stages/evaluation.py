"""An evaluation: the holdout phase alone, for a recipe that another job chose."""

import asyncio
from dataclasses import dataclass
from typing import Self

from app.engine.job_data import JobData
from app.engine.stages.holdout import Start, score_beside
from app.engine.stages.job_run import JobRun
from app.evaluation.summary import summarise_evaluation
from app.store import checkpoints, jobs
from app.store.calls import CallResult
from app.store.database import Database
from casebook.prompting.compose import Composer, compose
from casebook.schemas.job import Job
from casebook.schemas.plan import Plan
from casebook.schemas.recipe import FITTED, Recipe
from casebook.schemas.result import Baseline, Result


@dataclass(frozen=True)
class Against:
    """The job that an evaluation is against, planned for the evaluation's rows."""

    job: Job
    plan: Plan
    recipe: Recipe

    @classmethod
    def load(cls, db: Database, tenant: str, job_id: str, evaluation: Plan) -> Self:
        job, plan = jobs.get(db, tenant, job_id), jobs.inputs(db, job_id).plan
        rows = {
            "validation_dataset": plan.pool_dataset,
            "holdout_dataset": evaluation.holdout_dataset,
        }
        recipe = checkpoints.result(db, job).entrant(evaluation.against_recipe)
        return cls(job, plan.model_copy(update=rows), recipe)


async def run_evaluation(run: JobRun, result: Result, against: Against | None) -> Result:
    baselines: dict[Baseline, Start] = {}
    if against:
        baselines["current"] = await _start(run, result.recipe, against)
    result = await score_beside(run, result, baselines)
    if result.holdout is None:
        return result
    summary = summarise_evaluation(result.holdout, run.data.job.spec.against)
    holdout = result.holdout.model_copy(update={"summary": summary})
    return result.model_copy(update={"holdout": holdout})


async def _start(run: JobRun, recipe: Recipe, against: Against) -> Start:
    ranked, spec = against.recipe.generator in FITTED, run.data.job.spec
    data = await asyncio.to_thread(JobData.load, run.db, against.job, against.plan, ranked)
    is_alike = (spec.against_llm, data.task) == (spec.target, spec.task)

    def start(composer: Composer) -> asyncio.Task[CallResult]:
        ours, query = composer.compose(recipe), data.query("holdout", composer.query.number)
        theirs = compose(against.recipe, data.pool, query, spec.against_llm)
        # One request to one model is paid for once.
        if is_alike and theirs.prompt == ours.prompt:
            return run.scorer.start("holdout", ours)
        return run.scorer.start("holdout", theirs, against=True)

    return start
