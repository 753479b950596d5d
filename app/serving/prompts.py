"""Prompts for new inputs, from a job's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from pydantic_core import to_json

from app.datasets.values import check_value
from app.models.embeddings import Embedder
from app.store import checkpoints, jobs, pools
from app.store.caches import Cache
from app.store.database import Database
from casebook.errors import CasebookError, Invalid
from casebook.prompting.compose import Composed, Query, compose
from casebook.prompting.fields import input_text
from casebook.prompting.pool import Pool
from casebook.schemas.job import Job
from casebook.schemas.llm import LlmSpec
from casebook.schemas.recipe import FITTED, GeneratorName, OwnPrompt, Recipe
from casebook.schemas.result import Result
from casebook.schemas.task import Task
from casebook.schemas.values import Row

Choice = GeneratorName | Literal["auto"] | None
"""A generator, or else the one that the job chose."""


@dataclass(frozen=True)
class Served:
    """A job with the result that it has so far."""

    db: Database
    tenant: str
    job: Job
    inputs: jobs.JobInputs
    result: Result

    def recipe(self, recipe_id: str | None, generator: Choice = None) -> Recipe:
        """An entrant by its id, a generator on the result's subsets, or else the job's choice."""
        result = self.result
        if (
            generator is None
            or generator == "auto"
            or (generator == result.generator and not recipe_id)
        ):
            return result.entrant(recipe_id)
        if recipe_id:
            raise Invalid("invalid_field", "Give `recipe` or `generator`, not both.", "recipe")
        ranked = [subset.rows for subset in result.subsets]
        return Recipe.of(generator, self.job.spec.search.subset_size, ranked)

    def pool(self, recipe: Recipe) -> Pool:
        spec = self.job.spec
        if recipe.fixed_rows is not None:
            return subsets_pool(spec.task, self.result, spec.search.wordings)
        return pools.load(self.db, self.job, self.inputs.plan, recipe.generator in FITTED)

    def prompts(self, inputs: Sequence[Row], llm: LlmSpec, recipe: Recipe) -> list[Composed]:
        """Each fits `llm`'s context, if its size is known. None is rendered until it is read."""
        texts = [self._text(number, row) for number, row in enumerate(inputs)]
        pool, queries = self.pool(recipe), map(Query, inputs)
        if recipe.fixed_rows is None:
            embedder = Embedder(self.inputs.plan.embedding_model, serving=True)
            queries = map(Query, inputs, embedder.embed(texts))
        return [compose(recipe, pool, query, llm) for query in queries]

    def _text(self, number: int, query: Row) -> str:
        try:
            check_value(query, f"Input {number}")
        except CasebookError as error:
            error.param = f"inputs.{number}"
            raise
        try:
            return input_text(self.job.spec.task, query)
        except Invalid as error:
            param = f"inputs.{number}.{error.param}"
            raise Invalid(error.code, f"Input {number}: {error.message}", param) from error


def subsets_pool(
    task: Task, result: Result, wordings: Mapping[str, str | OwnPrompt] | None = None
) -> Pool:
    """All that a fixed recipe needs, without reading the dataset."""
    shown = (zip(each.rows, each.exemplars, strict=True) for each in result.subsets)
    return Pool(task, dict(chain.from_iterable(shown)), wordings=wordings or {})


def load(db: Database, tenant: str, job_id: str) -> Served:
    """Raises NotFound, or Conflict if the job has no result yet."""
    if jobs.status_of(db, tenant, job_id) != "succeeded":
        return _load(db, tenant, job_id)
    return _succeeded.get(db, job_id, lambda: _load(db, tenant, job_id))


def _load(db: Database, tenant: str, job_id: str) -> Served:
    job = jobs.get(db, tenant, job_id)
    return Served(db, tenant, job, jobs.inputs(db, job_id), checkpoints.result(db, job))


_succeeded: Cache[Served] = Cache(
    128, lambda each: 4 * len(to_json([each.job, each.inputs.plan, each.result]))
)
"""Such a job never changes. As objects, it takes about four times its JSON."""
