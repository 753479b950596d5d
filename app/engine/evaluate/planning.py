"""Plans an evaluation."""

from app.datasets.sampling import sample
from app.engine.evaluate.cascades import rival_cascade, scored_cascade, served_result
from app.engine.evaluate.comparing import scored_roles
from app.engine.evaluate.earlier import EarlierJob, check_same_task
from app.engine.evaluate.models import choose_models
from app.engine.evaluate.new_rows import new_rows
from app.engine.submission.draft import Draft, Preview, Submitter
from app.engine.submission.estimates import Estimator, sample_of
from app.planning.budget import check_budget
from app.planning.plan import EvaluatePlan
from app.pools.loading import served_fold
from app.scoring.settling import with_spellings, with_units
from app.store import checkpoints
from app.store.jobs import Inherited
from casebook.errors import Invalid
from casebook.schemas.job import EvaluateSpec, Spend
from casebook.schemas.requests import EvaluateRequest


def plan(by: Submitter, request: EvaluateRequest) -> Draft[EvaluateSpec, EvaluatePlan]:
    if request.against_llm and not request.against:
        raise Invalid("invalid_field", "`against_llm` goes with `against`.", "against_llm")
    ours = EarlierJob.open(by, request, request.evaluate, "evaluate", request.recipe)
    theirs = EarlierJob.open(by, request, request.against, "against") if request.against else None
    if request.compare and ours.is_classifier:
        message = "The recipe `classifier` calls no model. To compare models, name a prompt."
        raise Invalid("invalid_field", message, "compare")
    if theirs:
        check_same_task(ours, theirs)
    source = by.source("holdout", request.holdout)
    task = with_units(with_spellings(ours.spec.task, source.rows), sample(source.rows))
    holdout, warnings = new_rows(task, source, [ours, theirs] if theirs else [ours])
    rows, unscored = holdout.rows, sorted(set(range(len(source.rows))) - set(holdout.rows))

    models = choose_models(by, request, ours, theirs)
    llms = models.llms
    spec = EvaluateSpec(
        dataset=ours.dataset.id,
        holdout=source.id,
        task=task,
        llm=llms["llm"],
        scorer=request.scorer or ours.spec.scorer,
        budget=request.budget,
        evaluate=ours.id,
        against=theirs.id if theirs else None,
        recipe=ours.named_for(llms["llm"]),
    ).with_llms(llms)
    queries, judge = sample_of(source.rows, rows), llms.get("judge_llm")
    cascade, each_row = scored_cascade(ours, spec.llm), Spend()
    for role in scored_roles(spec):
        each_row += ours.trial(llms[role], judge, queries, ours.scored_id)
    if cascade and cascade.cascade.recipe != ours.scored_id:
        # At worst the classifier is sure of none of these rows.
        each_row += ours.trial(spec.llm, judge, queries, cascade.cascade.recipe)
    their_cascade = None
    if theirs:
        their_cascade = rival_cascade(request, cascade, theirs, llms["against_llm"])
        asks_with = [their_cascade.cascade.recipe] if their_cascade else []
        for recipe_id in dict.fromkeys([theirs.scored_id, *asks_with]):
            each_row += theirs.trial(llms["against_llm"], judge, queries, recipe_id)
    check_budget(request.budget, each_row * len(rows), Spend())
    return Draft(
        spec,
        EvaluatePlan(
            pool=ours.served.beside(source.id, unscored),
            holdout=holdout.replace(earlier=ours.score, earlier_cascade=ours.cascade_score),
            holdout_row=each_row,
            against_recipe=theirs.scored_id if theirs else None,
            cascade=cascade,
            against_cascade=their_cascade,
        ),
        warnings + models.warnings,
        {each.id: each for each in (ours.dataset, source)},
        Inherited(
            ours.id,
            working=checkpoints.working(by.context.db, ours.id),
            result=served_result(ours, spec.llm),
            ranker=served_fold(ours.inputs.plan.pool, ours.status),
        ),
        models.dialects,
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
