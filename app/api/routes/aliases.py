"""Aliases. Moving one is the release, and the roll-back."""

from typing import Annotated

from fastapi import Path

from app.api.deps import Ctx, Paging, Who, router_for
from app.serving.catalogue import JOB_PREFIX
from app.store import aliases, checkpoints, jobs
from app.store.aliases import Alias
from app.store.paging import Page
from casebook._domain.errors import Conflict, Invalid
from casebook._domain.job import FINISHED
from casebook._domain.llm import Name
from casebook._domain.values import Value

router = router_for("Aliases", "/v1/aliases")


class AliasTarget(Value):
    job: Name
    recipe: Name | None = None
    """An entrant's id. By default, the recipe that the job chose."""


@router.put("/{name}")
def put_alias(
    name: Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:@-]{0,99}$")],
    body: AliasTarget,
    context: Ctx,
    who: Who,
) -> Alias:
    """Name a job's result, or move the name to another. 409 if the job has no result yet."""
    if name.startswith(JOB_PREFIX):
        raise Invalid(
            "reserved_name", "Names that start with job_ are job ids. Choose another.", "name"
        )
    job = jobs.get(context.db, who.tenant, body.job, "job")
    checkpoints.result(context.db, job).entrant(body.recipe)
    if body.recipe and job.status not in FINISHED:
        message = f"The job is {job.status}, so its recipes may still change. Wait for it to end."
        raise Conflict("job_not_finished", message, "recipe")
    return aliases.put(context.db, who.tenant, name, job.id, body.recipe)


@router.get("")
def list_aliases(context: Ctx, who: Who, window: Paging) -> Page[Alias]:
    """By name."""
    return aliases.page(context.db, who.tenant, window)


@router.get("/{name}")
def read_alias(name: str, context: Ctx, who: Who) -> Alias:
    """The job that the name stands for."""
    return aliases.get(context.db, who.tenant, name)


@router.delete("/{name}", status_code=204)
def delete_alias(name: str, context: Ctx, who: Who) -> None:
    """The job stays."""
    aliases.remove(context.db, who.tenant, name)
