"""Plans a `predict` job."""

from math import ceil
from typing import Any

from app.engine.predict.inputs import Inputs, check_has_inputs, survey
from app.engine.submission.draft import Draft, Preview, Submitter
from app.engine.submission.estimates import Estimator, sample_of
from app.models.endpoints import check_callable, with_output_of, with_price
from app.planning.budget import Work, affordable, default_backlog_calls
from app.planning.plan import HoldoutPlan, PredictPlan
from app.pools.loading import served_fold
from app.store import checkpoints
from app.store.jobs import Inherited, JobInputs
from casebook.answering.answerers import Answerer, ByCascade, answerer_for, recipe_in_force
from casebook.prompting.render import render
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.job import Job, PredictSpec, Spend
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.requests import PredictRequest
from casebook.schemas.values import Notice

PredictDraft = Draft[PredictSpec, PredictPlan]


def plan(by: Submitter, request: PredictRequest) -> PredictDraft:
    earlier = by.open_job(request.predict, "predict")
    job, result, stored = earlier.job, earlier.result, earlier.inputs
    llms, dialects = _models(by, request, job, stored)
    task, llm = job.spec.task, llms["llm"]
    pool = stored.plan.pool.served(job.status).replace(joining=[])
    is_own_model = llm.is_same_model(job.spec.target)
    named = recipe_in_force(result, request.recipe, earlier.recipe_id, is_own_model=is_own_model)
    answerer = answerer_for(result, task, pool.recipe, named, is_own_model=is_own_model)

    backlog, exemplars = by.backlog(request.dataset), by.source("predict", pool.dataset)
    check_has_inputs(task, backlog.rows, job.id)
    found, each_input = survey(Inputs(task, answerer), backlog.rows), Spend()
    if (recipe := answerer.recipe) and found.sample:
        numbers = pool.rows(len(exemplars.rows))
        asked = Estimator(task, exemplars.rows, numbers, found.sample, pool.seed)
        tokens = asked.prompt_tokens(recipe.picker.shots, recipe.picker.subsets, recipe.wording)
        # Only the pool's rows can tell how long an answer is.
        answered = Estimator(task, exemplars.rows, numbers, sample_of(exemplars.rows, numbers), 0)
        each_input = answered.call(llm, tokens) * task.samples

    budget = request.budget
    if "max_calls" not in budget.model_fields_set:
        needed = each_input.calls * found.distinct
        budget = budget.replace(max_calls=default_backlog_calls(needed, llm.concurrency))
    spec = PredictSpec(
        dataset=backlog.id,
        task=task,
        llm=llm,
        budget=budget,
        predict=job.id,
        recipe=named or (CASCADE if isinstance(answerer, ByCascade) else result.recipe.id),
        exemplars=exemplars.id,
    ).with_llms(llms)
    planned = PredictPlan(
        pool=pool,
        holdout=HoldoutPlan(dataset=pool.dataset, rows=[]),
        backlog=backlog.id,
        row_count=len(backlog.rows),
        distinct_inputs=found.distinct,
        each_input=each_input,
        result=result.replace(
            holdout=None, models=[], effects=[], suspect_rows=[], suggested_labels=[]
        ),
        is_own_model=is_own_model,
    )
    inherited = Inherited(
        job.id,
        working=checkpoints.working(by.context.db, job.id),
        ranker=served_fold(stored.plan.pool, job.status),
    )
    sources = {each.id: each for each in (exemplars, backlog)}
    warnings = found.warnings + _budget_warnings(spec, planned)
    return Draft(spec, planned, warnings, sources, inherited, dialects)


def preview(draft: PredictDraft) -> Preview:
    spec, planned = draft.spec, draft.plan
    answerer, rows = answerer_of(spec, planned), draft.sources[spec.exemplars].rows
    pool, inputs = planned.pool.rows(len(rows)), Inputs(spec.task, answerer)
    usable = (r for r in draft.sources[spec.dataset].rows if isinstance(inputs.digest(r), bytes))
    query = next(usable, rows[pool[0]])
    prompt = render(spec.task, [], query)
    if recipe := answerer.recipe:
        estimator = Estimator(spec.task, rows, pool, [query], planned.pool.seed)
        [prompt] = estimator.prompts(recipe.picker.shots, recipe.picker.subsets, recipe.wording)
    most, expected = _paid_inputs(spec, planned), None
    if spec.recipe == CASCADE:
        expected = planned.each_input * min(_asked_inputs(spec, planned), most)
    sizes = {"pool": len(pool), "backlog": planned.row_count, "distinct": planned.distinct_inputs}
    return Preview({"backlog": Work(planned.each_input, most)}, sizes, prompt, expected)


def answerer_of(spec: PredictSpec, planned: PredictPlan) -> Answerer:
    recipe_of, is_own = planned.pool.recipe, planned.is_own_model
    return answerer_for(planned.result, spec.task, recipe_of, spec.recipe, is_own_model=is_own)


def _models(
    by: Submitter, request: PredictRequest, job: Job, stored: JobInputs
) -> tuple[dict[Role, LlmSpec], dict[str, Any]]:
    """The model to ask and what its server is known to take, both by role."""
    settings = by.context.settings
    if given := by.admit(request.llms).get("target_llm"):
        llm = with_output_of(given, job.spec.target, settings)
        return {"llm": llm, "target_llm": llm}, {}
    role, own = job.spec.playing("target_llm"), by.unsealed(job.spec, stored.secrets, {}).target
    check_callable(own, settings, "target_llm", any_host=by.any_host)
    dialects = {"llm": stored.dialects[role]} if role in stored.dialects else {}
    return {"llm": with_price(own, settings)}, dialects


def _asked_inputs(spec: PredictSpec, planned: PredictPlan) -> int:
    """How many inputs are expected to need the model."""
    if spec.recipe == CASCADE:
        return ceil(planned.result.required_cascade().call_share * planned.distinct_inputs)
    return 0 if spec.recipe == CLASSIFIER else planned.distinct_inputs


def _paid_inputs(spec: PredictSpec, planned: PredictPlan) -> int:
    """How many inputs the budget lets the model be asked about."""
    if not planned.each_input.calls:
        return 0
    return min(planned.distinct_inputs, affordable(spec.budget, planned.each_input))


def _budget_warnings(spec: PredictSpec, planned: PredictPlan) -> list[Notice]:
    paid, asked = _paid_inputs(spec, planned), _asked_inputs(spec, planned)
    if paid >= asked:
        return []
    message = (
        f"The budget pays for about {paid:,} of the {asked:,} inputs that should need the model. "
        "The job pauses when it runs out, and can be resumed with a higher cap."
    )
    return [Notice(code="budget_short", message=message)]
