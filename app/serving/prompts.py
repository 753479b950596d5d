"""Prompts for new inputs, from a job's result."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from cachetools import LRUCache, cached

from app.datasets.values import check_value
from app.domain.errors import CasebookError, Invalid
from app.domain.job import Job
from app.domain.llm import LlmSpec
from app.domain.prompt import Prompt
from app.domain.result import Result, Routing
from app.domain.spec import GeneratorName
from app.domain.values import Row, Subset
from app.models.embeddings import Embedder
from app.prompting.fields import input_text
from app.prompting.pool import surplus
from app.prompting.render import renderer
from app.store import checkpoints, jobs, pools
from app.store.database import Database

Choice = GeneratorName | Literal["auto"] | None
"""A generator, or else the one that the job chose."""


@dataclass(frozen=True)
class Built:
    prompt: Prompt
    rows: list[int]


@dataclass(frozen=True)
class Served:
    """A job with the result that it has so far."""

    db: Database
    job: Job
    inputs: jobs.JobInputs
    result: Result

    def prompts(
        self, queries: Sequence[Row], llm: LlmSpec, generator: Choice = None
    ) -> list[Built]:
        """Each fits `llm`'s context, if its size is known."""
        task, built = self.job.spec.task, []
        renderers: dict[Subset, Callable[[Row], Prompt]] = {}
        for query, (rows, exemplars) in zip(queries, self._picks(queries, generator), strict=True):
            first = surplus(task, llm, exemplars, query)
            if (shown := tuple(rows[first:])) not in renderers:
                renderers[shown] = renderer(task, exemplars[first:])
            built.append(Built(renderers[shown](query), list(shown)))
        return built

    def _picks(
        self, queries: Sequence[Row], generator: Choice
    ) -> list[tuple[list[int], list[Row]]]:
        texts = [self._text(number, query) for number, query in enumerate(queries)]
        routing, subsets = self.result.routing, self.result.subsets
        if generator and generator != "auto" and generator != routing.generator:
            routing = Routing(generator=generator, subsets=len(subsets))
        if routing.generator == "best":
            return [(subsets[0].rows, subsets[0].exemplars)] * len(queries)
        pool, ranked = pools.load(self.db, self.job, self.inputs.plan), [s.rows for s in subsets]
        picked = (
            pool.route(routing, ranked, vector, self.job.spec.search.shots)
            for vector in Embedder(self.inputs.plan.embedding_model).embed(texts)
        )
        return [(list(subset), pool.exemplars(subset)) for subset in picked]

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


def load(db: Database, tenant: str, job_id: str) -> Served:
    """Raises NotFound, or Conflict if the job has no result yet."""
    has_succeeded = jobs.status_of(db, tenant, job_id) == "succeeded"
    return (_load_succeeded if has_succeeded else _load)(db, tenant, job_id)


def _load(db: Database, tenant: str, job_id: str) -> Served:
    job = jobs.get(db, tenant, job_id)
    return Served(db, job, jobs.inputs(db, job_id), checkpoints.result(db, job))


# A succeeded job never changes.
_load_succeeded = cached(LRUCache(128), lock=threading.Lock())(_load)
