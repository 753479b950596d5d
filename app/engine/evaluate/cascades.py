"""Decides which cascades an evaluation scores, and whether its result serves one."""

from app.engine.evaluate.earlier import EarlierJob
from app.planning.plan import CascadePlan
from casebook.answering.answerers import ByCascade, answerer_for
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.llm import LlmSpec
from casebook.schemas.requests import EvaluateRequest
from casebook.schemas.result import Result


def scored_cascade(job: EarlierJob, llm: LlmSpec) -> CascadePlan | None:
    """The cascade, if predictions with this recipe and model would use it."""
    is_own = llm.is_same_model(job.spec.target)
    recipe_of, named = job.inputs.plan.pool.recipe, job.named_for(llm)
    answerer = answerer_for(job.result, job.spec.task, recipe_of, named, is_own_model=is_own)
    if isinstance(answerer, ByCascade):
        return CascadePlan(cascade=answerer.cascade, join=answerer.join)
    return None


def rival_cascade(
    request: EvaluateRequest, ours: CascadePlan | None, theirs: EarlierJob, llm: LlmSpec
) -> CascadePlan | None:
    """The cascade of the job in `against`, unless the request sets prompt against prompt."""
    names_a_prompt = request.recipe not in (None, CASCADE, CLASSIFIER)
    if ours is None and (names_a_prompt or request.target_llm):
        return None
    return scored_cascade(theirs, llm)


def served_result(job: EarlierJob, llm: LlmSpec) -> Result:
    """The job's result, without what was fitted for another model or will not be scored."""
    result, named, why = job.result, job.named_for(llm), None
    if not llm.is_same_model(job.spec.target):
        result = result.replace(joins={})
        why = f"That of {job.id} was fitted for another model, {job.spec.target.model}."
    elif named not in (None, CASCADE):
        why = f"This evaluation is of the recipe `{named}` alone."
    return result.replace(cascade=None, why_no_cascade=why) if why and result.cascade else result
