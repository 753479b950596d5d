"""Plans an evaluation."""

from typing import Any

from app.datasets.sampling import sample
from app.engine.evaluate.earlier import EarlierJob, check_same_task
from app.engine.evaluate.new_rows import new_rows
from app.engine.submission.draft import Draft, Preview, Submitter
from app.engine.submission.estimates import Estimator, sample_of
from app.models.endpoints import check_host, with_output_of, with_price
from app.planning.budget import check_budget
from app.planning.plan import EvaluatePlan
from app.pools.loading import served_fold
from app.scoring.settling import with_spellings, with_units
from app.store import checkpoints
from app.store.jobs import Inherited
from casebook.errors import Invalid
from casebook.schemas.job import EvaluateSpec, Spend
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.requests import EvaluateRequest


def plan(by: Submitter, request: EvaluateRequest) -> Draft[EvaluateSpec, EvaluatePlan]:
    if request.against_llm and not request.against:
        raise Invalid("invalid_field", "`against_llm` goes with `against`.", "against_llm")
    ours = EarlierJob.open(by, request, request.evaluate, "evaluate")
    theirs = EarlierJob.open(by, request, request.against, "against") if request.against else None
    if theirs:
        check_same_task(ours, theirs)
    source = by.source("holdout", request.holdout)
    task = with_units(with_spellings(ours.spec.task, source.rows), sample(source.rows))
    holdout, warnings = new_rows(task, source, [ours, theirs] if theirs else [ours])
    rows, unscored = holdout.rows, sorted(set(range(len(source.rows))) - set(holdout.rows))

    llms, dialects = _models(by, request, ours, theirs)
    queries, judge = sample_of(source.rows, rows), llms.get("judge_llm")
    each_row = ours.trial(llms["llm"], judge, queries)
    if theirs:
        each_row += theirs.trial(llms["against_llm"], judge, queries)
    check_budget(request.budget, each_row * len(rows), Spend())
    return Draft(
        EvaluateSpec(
            dataset=ours.dataset.id,
            holdout=source.id,
            task=task,
            llm=llms["llm"],
            scorer=request.scorer or ours.spec.scorer,
            budget=request.budget,
            evaluate=ours.id,
            against=theirs.id if theirs else None,
        ).with_llms(llms),
        EvaluatePlan(
            pool=ours.served.beside(source.id, unscored),
            holdout=holdout.replace(earlier=ours.score),
            holdout_row=each_row,
            against_recipe=theirs.result.recipe.id if theirs else None,
        ),
        warnings,
        {each.id: each for each in (ours.dataset, source)},
        Inherited(
            ours.id,
            working=checkpoints.working(by.context.db, ours.id),
            result=ours.result,
            ranker=served_fold(ours.inputs.plan.pool, ours.status),
        ),
        dialects,
    )


def preview(draft: Draft[EvaluateSpec, EvaluatePlan]) -> Preview:
    spec, planned = draft.spec, draft.plan
    assert draft.inherited.result
    recipe = planned.pool.recipe(draft.inherited.result.recipe)
    rows = draft.sources[planned.pool.dataset].rows
    pool = planned.pool.rows(len(rows))
    query = draft.sources[planned.holdout.dataset].rows[planned.holdout.rows[0]]
    estimator = Estimator(spec.task, rows, pool, [query], planned.pool.seed)
    [prompt] = estimator.prompts(recipe.picker.shots, recipe.picker.subsets, recipe.wording)
    sizes = {"pool": len(pool), "holdout": len(planned.holdout.rows)}
    return Preview(planned.allocate(spec.budget), sizes, prompt)


def _models(
    by: Submitter, request: EvaluateRequest, ours: EarlierJob, theirs: EarlierJob | None
) -> tuple[dict[Role, LlmSpec], dict[str, Any]]:
    """By role, the models, and what the servers of those that are inherited are known to take.

    `llm` is the model that is scored. `target_llm`, if given, is the same.
    """
    settings, given = by.context.settings, by.admit(request.llms)
    llms: dict[Role, LlmSpec] = {}
    dialects: dict[str, Any] = {}

    def assign(role: Role, new: LlmSpec | None, earlier: EarlierJob, its_role: Role) -> None:
        its_role = earlier.spec.playing(its_role)
        old = earlier.spec.llms[its_role]
        if new:
            llms[role] = new if role == "judge_llm" else with_output_of(new, old, settings)
            return
        check_host(old, settings, role, any_host=by.any_host)
        llms[role] = with_price(old, settings)
        if its_role in earlier.inputs.dialects:
            dialects[role] = earlier.inputs.dialects[its_role]

    target = given.get("target_llm")
    assign("llm", target, ours, "target_llm")
    if target:
        llms["target_llm"] = llms["llm"]
    if ours.spec.task.metric == "judge":
        assign("judge_llm", given.get("judge_llm"), ours, "judge_llm")
    if theirs:
        # A recipe against itself can only be meant to compare two models.
        is_itself = (theirs.id, theirs.result.recipe) == (ours.id, ours.result.recipe)
        shared = None if is_itself else target
        assign("against_llm", given.get("against_llm", shared), theirs, "target_llm")
    return llms, dialects
