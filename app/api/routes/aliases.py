"""Aliases. Moving one is the release, and the roll-back."""

from typing import Annotated, Literal

from fastapi import Path

from app.api.access import Access
from app.api.deps import Ctx, Paging, Who, router_for
from app.evaluation.summary import rival_names
from app.store import aliases, checkpoints, jobs
from app.store.context import Context
from casebook.errors import Conflict, Invalid
from casebook.schemas.job import FINISHED, Job
from casebook.schemas.llm import Name
from casebook.schemas.replies import Alias, Page
from casebook.schemas.result import Advice
from casebook.schemas.values import Notice, Value

router = router_for("Aliases", "/v1/aliases")


class AliasTarget(Value):
    job: Name
    recipe: Name | None = None
    """A recipe's id. By default, the recipe that the job chose."""
    require: Literal["level", "ahead"] | None = None
    """Refuse the move, with 409, unless the job's advice is at least this."""


@router.put("/{name}")
def put_alias(
    name: Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:@-]{0,99}$")],
    body: AliasTarget,
    context: Ctx,
    who: Who,
) -> Alias:
    """Name a job's result, or move the name to another. 409 if the job has no result yet."""
    if name.startswith(aliases.JOB_PREFIX):
        raise Invalid(
            "reserved_name", "Names that start with job_ are job ids. Choose another.", "name"
        )
    job = jobs.get(context.db, who.tenant, body.job, "job")
    result = checkpoints.required_result(context.db, job)
    is_chosen = result.recipe_by_id(body.recipe) == result.recipe
    if body.recipe and job.status not in FINISHED:
        message = f"The job is {job.status}, so its recipes may still change. Wait for it to end."
        raise Conflict("job_not_finished", message, "recipe")
    if body.require:
        _check_advice(job, is_chosen, body.require)
    return _warned(context, who, aliases.put(context.db, who.tenant, name, job.id, body.recipe))


@router.get("")
def list_aliases(context: Ctx, who: Who, window: Paging) -> Page[Alias]:
    """By name."""
    page = aliases.page(context.db, who.tenant, window)
    return Page(data=[_warned(context, who, alias) for alias in page.data], next=page.next)


@router.get("/{name}")
def read_alias(name: str, context: Ctx, who: Who) -> Alias:
    """The job that the name stands for."""
    return _warned(context, who, aliases.get(context.db, who.tenant, name))


@router.delete("/{name}", status_code=204)
def delete_alias(name: str, context: Ctx, who: Who) -> None:
    """The job stays."""
    aliases.remove(context.db, who.tenant, name)


def _check_advice(job: Job, is_chosen: bool, required: str) -> None:
    if not is_chosen:
        why = "The job's advice is about the recipe that it chose, not this one."
    elif job.advice is None:
        why = f"The job is {job.status}, and has no advice: that takes a holdout with a rival."
    elif job.advice.outcome in ("ahead", required):
        return
    else:
        why = _standing(job, job.advice)
    code = "advice_too_weak" if is_chosen and job.advice else "no_advice"
    raise Conflict(code, f"{why} `require` is {required}, so the alias was not moved.", "require")


def _warned(context: Context, who: Access, alias: Alias) -> Alias:
    job = jobs.get(context.db, who.tenant, alias.job)
    if not job.advice or job.advice.outcome != "behind":
        return alias
    # Another of its recipes may be the very rival that is better.
    if alias.recipe and alias.recipe != checkpoints.required_result(context.db, job).recipe.id:
        return alias
    warning = Notice(code="job_behind", message=_standing(job, job.advice))
    return alias.model_copy(update={"warnings": [warning]})


def _standing(job: Job, advice: Advice) -> str:
    how = "behind" if advice.outcome == "behind" else "only level with"
    rival = rival_names(job.spec)[advice.rival]
    return f"The prompt of {job.id} is {how} {rival} ({100 * advice.gain:+.0f} points)."
