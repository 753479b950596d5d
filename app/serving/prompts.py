"""Prompts for new inputs, from a job's result."""

from collections.abc import Iterator, Sequence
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
from casebook.answering.answerers import Answerer, Question, answerer_for, by_model, recipe_in_force
from casebook.errors import CasebookError, Invalid
from casebook.prompting.caller_messages import NO_MESSAGES, CallerMessages
from casebook.prompting.compose import Composed, Composer, compose
from casebook.prompting.fields import input_text
from casebook.prompting.pickers import PICKERS
from casebook.prompting.pool import Pool
from casebook.prompting.query import Query
from casebook.prompting.recipe import Recipe
from casebook.schemas.job import Job
from casebook.schemas.llm import LlmSpec
from casebook.schemas.recipe import GeneratorName
from casebook.schemas.replies import Prediction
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
    """For a request that names none: the alias's recipe, or else the one that the job kept."""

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

    def answerer(
        self, recipe_id: str | None, generator: Choice = None, llm: LlmSpec | None = None
    ) -> Answerer:
        """What answers inputs: by default the cascade, unless `llm` is not the job's own model."""
        spec, plan = self.job.spec, self.inputs.plan.pool
        is_own = llm is None or llm.is_same_model(spec.target)
        if generator:
            return by_model(self.result, spec.task, self.recipe(recipe_id, generator), is_own)
        name = recipe_in_force(self.result, recipe_id, self.recipe_id, is_own_model=is_own)
        return answerer_for(self.result, spec.task, plan.recipe, name, is_own_model=is_own)

    def pool(self, recipe: Recipe) -> Pool:
        """All that the recipe needs. For one of the top subsets, the dataset is not read."""
        if recipe.picker.needs_embeddings:
            return self._whole_pool(with_ranker=recipe.picker.needs_ranker)
        shown = (zip(each.rows, each.exemplars, strict=False) for each in self.result.subsets)
        rows = dict(chain.from_iterable(shown))
        if others := set(recipe.picker.fixed_rows or ()) - rows.keys():
            rows |= exemplars(self.db, self.job, others)
        return Pool(self.job.spec.task, rows)

    def prompts(
        self,
        inputs: Sequence[Row],
        llm: LlmSpec,
        recipe: Recipe,
        caller: CallerMessages = NO_MESSAGES,
    ) -> list[Composed]:
        """Composes a prompt for each input.

        Each fits `llm`'s context, if its size is known. None is rendered until it is read.
        """
        queries, pool = self._queries(inputs, recipe.picker.needs_embeddings), self.pool(recipe)
        return [compose(recipe, pool, replace(query, caller=caller), llm) for query in queries]

    def start(
        self, inputs: Sequence[Row], llm: LlmSpec, answerer: Answerer
    ) -> list[Prediction | Question]:
        """Answers each input that needs no call, and gives a question for each of the others."""
        if answerer.recipe and not answerer.needs_classifier:
            is_embedded, pool = answerer.recipe.picker.needs_embeddings, self.pool(answerer.recipe)
        else:
            is_embedded, pool = True, self._whole_pool(with_ranker=True)
        queries = self._queries(inputs, is_embedded)
        return [answerer.start(Composer(pool, query, llm)) for query in queries]

    def _whole_pool(self, *, with_ranker: bool) -> Pool:
        return load_pool(self.db, self.job, self.inputs.plan.pool, with_ranker=with_ranker)

    def _queries(self, inputs: Sequence[Row], is_embedded: bool) -> Iterator[Query]:
        for number, row in enumerate(inputs):
            self._check(number, row)
        if not is_embedded:
            return map(Query, inputs)
        task, plan = self.job.spec.task, self.inputs.plan.pool
        return map(Query, inputs, embed_rows(self.embedder(), task, plan, inputs))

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
    return replace(served, recipe_id=recipe_id or served.job.spec.alias_recipe)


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
