"""Decides whether an alias may be pointed at a job's recipe."""

from contextlib import suppress
from typing import Literal

from app.evaluation.advice import Standing, standing_of
from app.evaluation.summary import BESIDE, rival_names
from app.store import checkpoints, jobs
from app.store.database import Database
from casebook.answering.answerers import by_classifier
from casebook.errors import Conflict, NotFound
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.job import FINISHED, Job
from casebook.schemas.replies import Alias
from casebook.schemas.result import Result
from casebook.schemas.values import Notice

_OR_FORCE = "Give `force` to move the alias all the same."


def check_promotion(
    db: Database,
    tenant: str,
    job: Job,
    recipe_id: str | None,
    require: Literal["level", "ahead"] | None,
    *,
    force: bool,
) -> None:
    """Refuses a job that has not succeeded, or a recipe that is behind, unless it is forced."""
    result = checkpoints.required_result(db, job)
    _check_recipe(job, result, recipe_id)
    if recipe_id and job.status not in FINISHED:
        message = f"The job is {job.status}, so its recipes may still change. Wait for it to end."
        raise Conflict("job_not_finished", message, "recipe")
    if require:
        _check_required(job, standing_of(result, recipe_id or result.recipe.id), require)
    if force:
        return
    if job.status != "succeeded":
        message = f"The job is {job.status}, so its prompt has not been tested. {_OR_FORCE}"
        raise Conflict("job_not_succeeded", message, "job")
    if why := _why_behind(db, tenant, job, result, recipe_id):
        raise Conflict("job_behind", f"{why} {_OR_FORCE}", "job")


def _check_recipe(job: Job, result: Result, recipe_id: str | None) -> None:
    """Refuses one that the job cannot serve."""
    if recipe_id == CLASSIFIER:
        by_classifier(job.spec.task)
    else:
        result.recipe_by_id(recipe_id)


def with_warnings(db: Database, tenant: str, alias: Alias) -> Alias:
    """Warns of an alias whose recipe is behind."""
    job = jobs.get(db, tenant, alias.job)
    why = _why_behind(db, tenant, job, checkpoints.required_result(db, job), alias.recipe)
    return alias.replace(warnings=[Notice(code="job_behind", message=why)]) if why else alias


def _why_behind(
    db: Database, tenant: str, job: Job, result: Result, recipe_id: str | None
) -> str | None:
    """Says how a recipe is behind, or None if it is not.

    An evaluation with no advice goes by the job whose recipe it scored.
    """
    name = recipe_id or result.recipe.id
    if standing := standing_of(result, name):
        if standing.outcome == "behind":
            return _in_words(job, standing)
        # With no recipe, an alias also serves the cascade.
        cascade = standing_of(result, CASCADE) if recipe_id is None and result.cascade else None
        if cascade and cascade.outcome == "behind":
            return f"{_in_words(job, cascade, 'cascade')} Name `{name}` as the `recipe`."
        return None
    if job.spec.recipe_from:
        with suppress(NotFound):
            source = jobs.get(db, tenant, job.spec.recipe_from)
            its_result = checkpoints.required_result(db, source)
            return _why_behind(db, tenant, source, its_result, name)
    return None


def _check_required(job: Job, standing: Standing | None, required: str) -> None:
    not_moved = f"`require` is {required}, so the alias was not moved."
    if standing is None:
        why = (
            f"The job is {job.status}, and has no advice on this recipe: that takes a held-out "
            "score beside a rival's."
        )
        raise Conflict("no_advice", f"{why} {not_moved}", "require")
    if standing.outcome not in ("ahead", required):
        raise Conflict("advice_too_weak", f"{_in_words(job, standing)} {not_moved}", "require")


def _in_words(job: Job, standing: Standing, what: str = "result") -> str:
    rival = rival_names(job.spec)[standing.rival] if standing.rival else "the recipe that it chose"
    how = BESIDE[standing.outcome]
    return f"The {what} of {job.id} is {how} {rival} ({100 * standing.gain:+.0f} points)."
