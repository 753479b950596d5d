"""Aliases. Moving one is the release, and the roll-back."""

from typing import Annotated, Literal

from fastapi import Path

from app.api.deps import Ctx, Paging, Who, router_for
from app.serving.promotion import check_promotion, with_warnings
from app.store import aliases, jobs
from casebook.errors import Invalid
from casebook.schemas.llm import Name
from casebook.schemas.replies import ALIAS_NAME, Alias, Page
from casebook.schemas.values import Value

router = router_for("Aliases", "/v1/aliases")


class AliasTarget(Value):
    job: Name
    """A job's id, or another alias, whose job and recipe are then copied."""
    recipe: Name | None = None
    """A recipe's id. By default, the recipe that the job chose."""
    require: Literal["level", "ahead"] | None = None
    """Refuse the move, with 409, unless the job's advice is at least this."""
    force: bool = False
    """Move it even to a recipe that is `behind`, or to a job that has not succeeded."""


@router.put("/{name}")
def put_alias(
    name: Annotated[str, Path(pattern=ALIAS_NAME)],
    body: AliasTarget,
    context: Ctx,
    who: Who,
) -> Alias:
    """Name a job's result, or move the name to another. 409 if it is not fit to serve."""
    if name.startswith(aliases.JOB_PREFIX):
        raise Invalid(
            "reserved_name", "Names that start with job_ are job ids. Choose another.", "name"
        )
    job_id, its_recipe = aliases.resolve(context.db, who.tenant, body.job, "job")
    job = jobs.get(context.db, who.tenant, job_id, "job")
    recipe = body.recipe or its_recipe or job.spec.alias_recipe
    check_promotion(context.db, who.tenant, job, recipe, body.require, force=body.force)
    alias = aliases.put(context.db, who.tenant, name, job.id, recipe)
    return with_warnings(context.db, who.tenant, alias)


@router.get("")
def list_aliases(context: Ctx, who: Who, window: Paging) -> Page[Alias]:
    """By name."""
    page = aliases.page(context.db, who.tenant, window)
    return Page(
        data=[with_warnings(context.db, who.tenant, alias) for alias in page.data], next=page.next
    )


@router.get("/{name}")
def read_alias(name: str, context: Ctx, who: Who) -> Alias:
    """The job that the name stands for."""
    return with_warnings(context.db, who.tenant, aliases.get(context.db, who.tenant, name))


@router.delete("/{name}", status_code=204)
def delete_alias(name: str, context: Ctx, who: Who) -> None:
    """The job stays."""
    aliases.remove(context.db, who.tenant, name)
