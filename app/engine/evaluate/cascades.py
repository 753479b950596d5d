"""Decides whether an evaluation scores its job's cascade, and whether its result serves it."""

from app.engine.evaluate.earlier import EarlierJob
from app.planning.plan import CascadePlan
from casebook.answering.answerers import ByCascade, answerer_for
from casebook.schemas.cascade import CASCADE
from casebook.schemas.llm import LlmSpec
from casebook.schemas.result import Result


def scored_cascade(job: EarlierJob, llm: LlmSpec) -> CascadePlan | None:
    """The cascade, if predictions with this recipe and model would use it."""
    is_own = llm.is_same_model(job.spec.target)
    recipe_of, named = job.inputs.plan.pool.recipe, job.named_for(llm)
    answerer = answerer_for(job.result, job.spec.task, recipe_of, named, is_own_model=is_own)
    if isinstance(answerer, ByCascade):
        return CascadePlan(cascade=answerer.cascade, join=answerer.join)
    return None


def served_result(job: EarlierJob, llm: LlmSpec) -> Result:
    """The job's result, without what was fitted for another model or will not be scored."""
    result, named, why = job.result, job.named_for(llm), None
    if not llm.is_same_model(job.spec.target):
        result = result.replace(joins={})
        why = f"That of {job.id} was fitted for another model, {job.spec.target.model}."
    elif named not in (None, CASCADE):
        why = f"This evaluation is of the recipe `{named}` alone."
    return result.replace(cascade=None, why_no_cascade=why) if why and result.cascade else result
