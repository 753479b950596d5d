"""A job that has been checked and planned, but not stored."""

from dataclasses import dataclass, field
from math import ceil
from typing import Any

from app.engine.submission.sources import Source
from app.evaluation.allocation import affordable
from app.models.endpoints import admit
from app.settings import Settings
from app.store.context import Context
from casebook.errors import Invalid
from casebook.schemas.job import JobSpec
from casebook.schemas.llm import LOCAL, LlmSpec, Role
from casebook.schemas.plan import Plan, Spend
from casebook.schemas.result import Result
from casebook.schemas.spec import Budget, JobRequest
from casebook.schemas.values import Notice


@dataclass(frozen=True)
class Draft:
    spec: JobSpec
    """Its models still hold their secrets."""
    plan: Plan
    warnings: list[Notice]
    sources: dict[str, Source]
    """By dataset id."""
    state: dict[str, Any] | None = None
    race: dict[str, Any] | None = None
    dialects: dict[str, Any] = field(default_factory=dict)
    result: Result | None = None
    """What an evaluation starts from: the recipe that it scores."""


def admit_models(request: JobRequest, settings: Settings, any_host: bool) -> dict[Role, LlmSpec]:
    given = request.llms.items()
    return {role: admit(llm, settings, role, any_host=any_host) for role, llm in given}


def unsealed(context: Context, earlier: JobSpec, sealed: str, request: JobRequest) -> JobSpec:
    """An earlier job's spec with its secrets, for a request that builds on it."""
    new_keys = any(llm.api_key or llm.headers for llm in request.llms.values())
    return context.vault.unseal(earlier, sealed, new_keys)


def check_parts(spec: JobSpec) -> None:
    """The scorer and the teacher each go with a setting of the task."""
    if spec.task.metric == "remote" and not spec.scorer:
        message = 'The metric `remote` needs a `scorer`: {"url": "https://…"}.'
        raise Invalid("missing_field", message, "scorer")
    if spec.scorer and spec.task.metric != "remote":
        message = f"`scorer` is for the metric `remote`, but `task.metric` is {spec.task.metric}."
        raise Invalid("invalid_field", message, "scorer")
    if spec.task.rationales and spec.task.structure:
        message = (
            "A reply that must be a tool call or fit a schema has no room for working. Leave out "
            "`task.rationales`, or the tools and schema in `llm.extra_body`."
        )
        raise Invalid("invalid_field", message, "task.rationales")
    if spec.teacher_llm and not spec.task.rationales:
        message = '`teacher_llm` has nothing to do without `task.rationales: "generate"`.'
        raise Invalid("invalid_field", message, "teacher_llm")


def check_prices(spec: JobSpec) -> None:
    for role, llm in spec.llms.items():
        if spec.budget.max_cost and llm.price is None and llm.endpoint != LOCAL:
            raise Invalid(
                "missing_price",
                f'`budget.max_cost` needs `{role}.price`: {{"input": …, "output": …}}, '
                "per million tokens.",
                f"{role}.price",
            )


def check_budget(budget: Budget, holdout: Spend, least_search: Spend) -> None:
    """`least_search` includes any teaching. An evaluation has none."""
    needed = holdout + least_search
    if affordable(budget, needed):
        return
    amounts = {
        "max_calls": needed.calls,
        "max_tokens": needed.tokens,
        "max_cost": ceil(needed.cost * 1e6) / 1e6,
    }
    name = next(name for name, limit in budget if limit is not None and limit < amounts[name])
    message = f"`budget.{name}` is {getattr(budget, name)}, but this job needs {amounts[name]}"
    if not least_search.calls:
        message += " to score every row. Raise it, or give fewer rows."
    elif holdout.calls:
        message += (
            f": {holdout.calls} calls for the holdout, and {least_search.calls} to start the "
            "search. Raise it, or lower `holdout`."
        )
    else:
        message += " to start the search. Raise it."
    raise Invalid("budget_too_small", message, f"budget.{name}")
