"""A job that has been checked and planned but not stored, and who submits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from app.engine.submission.sources import Source, open_source
from app.models.endpoints import admit, with_price
from app.planning.budget import Allocation
from app.planning.plan import Plan
from app.store import aliases, jobs
from app.store.context import Context
from app.store.jobs import Inherited
from casebook.errors import Conflict
from casebook.schemas.job import FINISHED, Job, JobSpec, Spend
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.prompt import Prompt
from casebook.schemas.values import Notice, Row

SpecT = TypeVar("SpecT", bound=JobSpec)
PlanT = TypeVar("PlanT", bound=Plan)


@dataclass(frozen=True)
class Submitter:
    """The tenant behind a request, with what it may reach."""

    context: Context
    tenant: str
    any_host: bool
    """The operator's allow-list does not apply."""

    def source(self, name: str, given: str | Sequence[Row]) -> Source:
        return open_source(self.context.db, self.tenant, name, given)

    def admit(self, llms: Mapping[Role, LlmSpec]) -> dict[Role, LlmSpec]:
        """The models with their defaults and prices. Raises if one may not be called."""
        settings = self.context.settings
        return {
            role: with_price(admit(llm, settings, role, any_host=self.any_host), settings)
            for role, llm in llms.items()
        }

    def finished_job(self, name: str, param: str) -> Job:
        """`name` is a job's id or an alias, which the request gave as `param`."""
        job_id, _ = aliases.resolve(self.context.db, self.tenant, name, param)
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
