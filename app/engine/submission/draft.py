"""A job that has been checked and planned but not stored, and who submits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from app.engine.submission.sources import Source, open_source
from app.models.endpoints import admit, with_price
from app.planning.budget import Allocation
from app.planning.plan import Plan
from app.store import aliases, checkpoints, jobs
from app.store.context import Context
from app.store.jobs import Inherited, JobInputs
from casebook.errors import CasebookError, Conflict
from casebook.schemas.job import FINISHED, Job, JobSpec, Spend
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.prompt import Prompt
from casebook.schemas.result import Result
from casebook.schemas.values import Notice, Row

SpecT = TypeVar("SpecT", bound=JobSpec)
PlanT = TypeVar("PlanT", bound=Plan)


@dataclass(frozen=True)
class FinishedJob:
    """A job that a new one builds on, with what is stored of it."""

    job: Job
    inputs: JobInputs
    result: Result
    recipe_id: str | None
    """The alias's recipe, or else the one that the job kept from an alias, if any."""


@dataclass(frozen=True)
class Submitter:
    """The tenant behind a request, with what it may reach."""

    context: Context
    tenant: str
    any_host: bool
    """The operator's allow-list does not apply."""

    def source(self, name: str, given: str | Sequence[Row]) -> Source:
        source = open_source(self.context.db, self.tenant, name, given)
        source.check_lengths()
        return source

    def backlog(self, given: str | Sequence[Row]) -> Source:
        """Its rows may be too long, since each gets an answer or an error of its own."""
        return open_source(self.context.db, self.tenant, "dataset", given)

    def admit(self, llms: Mapping[Role, LlmSpec]) -> dict[Role, LlmSpec]:
        """The models with their defaults and prices. Raises if one may not be called."""
        settings = self.context.settings
        return {
            role: with_price(admit(llm, settings, role, any_host=self.any_host), settings)
            for role, llm in llms.items()
        }

    def open_job(self, name: str, param: str) -> FinishedJob:
        """`name` is a job's id or an alias, which the request gave as `param`."""
        db = self.context.db
        try:
            job_id, of_alias = aliases.resolve(db, self.tenant, name)
            job = self.finished_job(job_id, param)
            result, inputs = checkpoints.required_result(db, job), jobs.inputs(db, job_id)
        except CasebookError as error:
            error.param = param
            raise
        return FinishedJob(job, inputs, result, of_alias or job.spec.alias_recipe)

    def finished_job(self, job_id: str, param: str) -> Job:
        job = jobs.get(self.context.db, self.tenant, job_id, param)
        if job.status not in FINISHED:
            message = f"{job.id} is {job.status}. Wait for it to finish, or cancel it."
            raise Conflict("job_not_finished", message, param)
        return job

    def unsealed(self, earlier: SpecT, sealed: str, given: Mapping[Role, LlmSpec]) -> SpecT:
        """An earlier job's spec with its secrets, for a request with the `given` models."""
        new_keys = any(llm.api_key or llm.headers for llm in given.values())
        return self.context.vault.unseal(earlier, sealed, new_keys)


@dataclass(frozen=True)
class Draft(Generic[SpecT, PlanT]):
    spec: SpecT
    """Its models still hold their secrets."""
    plan: PlanT
    warnings: list[Notice]
    sources: dict[str, Source]
    """By dataset id."""
    inherited: Inherited = field(default_factory=Inherited)
    dialects: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Preview:
    """What a job is expected to do."""

    allocation: Allocation
    rows: dict[str, int]
    """The size of each of its parts."""
    prompt: Prompt
    expected: Spend | None = None
    """What it is likely to spend, where that is known to be less than the allocation."""
