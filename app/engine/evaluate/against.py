"""Runs the trials of the job that an evaluation is against."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from app.engine.evaluate.classifying import classify
from app.engine.evaluate.comparing import EvaluateRun, scored_roles
from app.engine.evaluate.models import replies_alike
from app.engine.stages.embed import embed_datasets
from app.engine.stages.held_out_cascade import prediction_of
from app.pools.loading import EmbeddedRows, load_pool, load_rows
from app.store import checkpoints, jobs
from app.store.calls import CallResult
from casebook.answering.answerers import ByCascade, Question
from casebook.prompting.compose import Composed, Composer
from casebook.prompting.expected import gold
from casebook.prompting.pool import Pool
from casebook.prompting.recipe import Recipe
from casebook.schemas.cascade import CLASSIFIER
from casebook.schemas.llm import Role


@dataclass(frozen=True)
class OtherJob:
    """It has its own task, pool and embeddings. Its trials take our composer of the same row."""

    run: EvaluateRun
    pool: Pool
    rows: EmbeddedRows
    recipe: Recipe | None
    """None if its classifier is scored in the place of a prompt."""
    cascade: ByCascade | None
    our_recipes: Sequence[Recipe]
    sharing_role: Role | None
    """A model of ours whose replies are as good as its own, if there is one."""

    @classmethod
    async def load(cls, run: EvaluateRun, job_id: str, our_recipes: Sequence[Recipe]) -> Self:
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
        result = await asyncio.to_thread(checkpoints.required_result, db, job)
        recipe = cascade = None
        if run.plan.against_recipe != CLASSIFIER:
            recipe = plan.recipe(result.recipe_by_id(run.plan.against_recipe))
        if run.plan.against_cascade:
            cascade = run.plan.against_cascade.answerer(plan, result)
        with_ranker = bool(cascade) or recipe is None or recipe.picker.needs_ranker
        pool = await asyncio.to_thread(load_pool, db, job, plan, with_ranker=with_ranker)
        reads_alike = task.model_copy(update={"spellings": spec.task.spellings}) == spec.task
        their_llm = spec.llms["against_llm"]
        alike = (role for role in scored_roles(spec) if replies_alike(spec.llms[role], their_llm))
        sharing_role = next(alike, None) if reads_alike else None
        return cls(run, pool, rows, recipe, cascade, our_recipes, sharing_role)

    def answer(self, ours: Composer) -> asyncio.Task[CallResult]:
        """Starts a trial of its scored recipe."""
        theirs = self._composer(ours)
        if self.recipe is None:
            return classify(self.pool, theirs)
        return self._ask(theirs.compose(self.recipe), ours)

    def predict(self, ours: Composer) -> asyncio.Task[CallResult]:
        """Starts a trial of what its predictions use."""
        if self.cascade is None:
            return self.answer(ours)
        step = self.cascade.start(theirs := self._composer(ours))
        if isinstance(step, Question):
            return asyncio.create_task(_joined(step, self._ask(step.asked, ours)))
        return classify(self.pool, theirs)

    def _composer(self, ours: Composer) -> Composer:
        query = self.rows.query(ours.query.number)
        return Composer(self.pool, query, self.run.spec.llms["against_llm"])

    def _ask(self, asked: Composed, ours: Composer) -> asyncio.Task[CallResult]:
        # One request to one model is paid for once.
        for own in map(ours.compose, self.our_recipes if self.sharing_role else ()):
            if own.prompt == asked.prompt:
                return self.run.trials.start("holdout", own, role=self.sharing_role)
        return self.run.trials.start("holdout", asked, role="against_llm")


async def _joined(question: Question, trial: asyncio.Task[CallResult]) -> CallResult:
    result = await trial
    if (found := prediction_of(question, result)) is None:
        return result
    expected = gold(question.asked.pool.task, question.asked.query.row)
    return result._replace(answer=found.answer, score=float(found.answer == expected))
