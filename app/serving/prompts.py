"""Prompts for new inputs, from a job's result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

from pydantic_core import to_json

from app.datasets.values import check_value
from app.models.embeddings import Embedder
from app.pools.embedders import embed_rows, embedder_for
from app.pools.exemplars import exemplars
from app.pools.loading import load_pool
from app.store import aliases, checkpoints, jobs
from app.store.caches import Cache
from app.store.database import Database
from casebook.errors import CasebookError, Invalid
from casebook.prompting.compose import Composed, compose
from casebook.prompting.fields import input_text
from casebook.prompting.pickers import PICKERS
from casebook.prompting.pool import Pool
from casebook.prompting.query import Query
from casebook.prompting.recipe import Recipe
from casebook.schemas.job import Job
from casebook.schemas.llm import LlmSpec
from casebook.schemas.recipe import GeneratorName
from casebook.schemas.result import Result
from casebook.schemas.values import Row

Choice = GeneratorName | Literal["auto"] | None
"""A generator, or else the one that the job chose."""

_MISTAKES_SHOWN = 50


@dataclass(frozen=True)
class Served:
    """A job with the result that it has so far."""

    db: Database
    tenant: str
    job: Job
    inputs: jobs.JobInputs
    result: Result
    recipe_id: str | None = None
    """The recipe of the alias that it was loaded by, for a request that names none."""

    def recipe(self, recipe_id: str | None, generator: Choice = None) -> Recipe:
        """A recipe by its id, one made of a generator, or else the alias's or the job's choice."""
        result, plan = self.result, self.inputs.plan.pool
        if generator is None:
            return plan.recipe(result.recipe_by_id(recipe_id or self.recipe_id))
        if generator == "auto":
            return plan.recipe(result.recipe_by_id(recipe_id))
        if recipe_id:
            raise Invalid("invalid_field", "Give `recipe` or `generator`, not both.", "recipe")
        if generator == result.recipe.generator:
            return plan.recipe(result.recipe)
        picker = PICKERS[generator]
        if picker.needs_search and not result.subsets:
            message = (
                f"`{generator}` picks from the search's top subsets, but this job ran no search. "
                f"Continue it with `search.generator` set to {generator} or auto."
            )
            raise Invalid("no_subsets", message, "generator")
        return Recipe(picker.of(plan.shots, [subset.rows for subset in result.subsets]))

    def pool(self, recipe: Recipe) -> Pool:
        """All that the recipe needs. For a fixed one, the dataset is not read."""
        if recipe.picker.needs_embeddings:
            plan, with_ranker = self.inputs.plan.pool, recipe.picker.needs_ranker
            return load_pool(self.db, self.job, plan, with_ranker=with_ranker)
        shown = (zip(each.rows, each.exemplars, strict=True) for each in self.result.subsets)
        return Pool(self.job.spec.task, dict(chain.from_iterable(shown)))

    def prompts(self, inputs: Sequence[Row], llm: LlmSpec, recipe: Recipe) -> list[Composed]:
        """Composes a prompt for each input.

        Each fits `llm`'s context, if its size is known. None is rendered until it is read.
        """
        for number, row in enumerate(inputs):
            self._check(number, row)
        pool, queries = self.pool(recipe), map(Query, inputs)
        if recipe.picker.needs_embeddings:
            task, plan = self.job.spec.task, self.inputs.plan.pool
            queries = map(Query, inputs, embed_rows(self.embedder(), task, plan, inputs))
        return [compose(recipe, pool, query, llm) for query in queries]

    def embedder(self) -> Embedder:
        plan = self.inputs.plan.pool
        return embedder_for(self.db, self.job.spec.task, plan, plan.dataset, serving=True)

    def _check(self, number: int, query: Row) -> None:
        try:
            check_value(query, f"Input {number}")
        except CasebookError as error:
            error.param = f"inputs.{number}"
            raise
        try:
            input_text(self.job.spec.task, query)
        except Invalid as error:
            param = f"inputs.{number}.{error.param}"
            raise Invalid(error.code, f"Input {number}: {error.message}", param) from error


def load(db: Database, tenant: str, name: str) -> Served:
    """Loads a job with its result, by its id or an alias.

    Raises NotFound, or Conflict if the job has no result yet.
    """
    job_id, recipe_id = aliases.resolve(db, tenant, name)
    if jobs.status_of(db, tenant, job_id) == "succeeded":
        served = _succeeded.get(db, job_id, lambda: _load(db, tenant, job_id))
    else:
        served = _load(db, tenant, job_id)
    return replace(served, recipe_id=recipe_id)


def _load(db: Database, tenant: str, job_id: str) -> Served:
    job = jobs.get(db, tenant, job_id)
    return Served(db, tenant, job, jobs.inputs(db, job_id), _shown_result(db, job))


def _shown_result(db: Database, job: Job) -> Result:
    """The stored result, with its subsets' exemplars and only the first of its mistakes."""
    stored = checkpoints.required_result(db, job)
    rows = exemplars(db, job, (number for each in stored.subsets for number in each.rows))
    subsets = [
        each.replace(exemplars=[rows[number] for number in each.rows]) for each in stored.subsets
    ]
    holdout = stored.holdout
    if holdout:
        holdout = holdout.replace(mistakes=holdout.mistakes[:_MISTAKES_SHOWN])
    return stored.replace(subsets=subsets, holdout=holdout)


_succeeded: Cache[Served] = Cache(
    128, lambda each: 4 * len(to_json([each.job, each.inputs.plan, each.result]))
)
"""Such a job never changes. As objects, it takes about four times its JSON."""
