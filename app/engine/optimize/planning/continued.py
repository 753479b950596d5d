"""Plans an optimization that goes on from a finished one, with its replies and its checkpoints."""

from dataclasses import replace
from typing import Any

from app.datasets.inference.task import restates
from app.engine.calling.model_keys import ROLE_OF, model_key
from app.engine.optimize.planning.looks import looks_so_far
from app.engine.optimize.planning.racing import (
    cascade_trials,
    fewest_trials,
    has_race,
    race_plan,
    race_warnings,
)
from app.engine.optimize.planning.rates import check_length, estimate_rates
from app.engine.optimize.planning.subsets import settle_shots
from app.engine.optimize.running.checkpoint import inherit_race, load_search
from app.engine.scheduling.next_steps import refused_role
from app.engine.submission.draft import Draft, Submitter
from app.engine.submission.estimates import Estimator, sample_of
from app.engine.submission.sources import Source
from app.evaluation.summary import BASELINE_NAMES
from app.models.endpoints import admitted, with_price, with_shared_output
from app.planning.budget import SPLIT_OF, affordable, check_budget, share_out
from app.planning.plan import OptimizePlan
from app.store import checkpoints, jobs
from app.store.jobs import Inherited
from casebook.errors import Conflict, Invalid
from casebook.schemas.job import OptimizeSpec
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.requests import OptimizeRequest
from casebook.schemas.result import Result
from casebook.schemas.values import Notice

_FIXED_SEARCH = {
    "strategy",
    "shots",
    "seed",
    "width",
    "candidates",
    "current",
    "instructions",
    "exclude",
}
_PLACE = {"endpoint", "base_url", "model"}
_SHAPES_REPLIES = {"endpoint", "model", "api", "temperature", "extra_body"}
_STARTS_AGAIN = Notice(
    code="replies_not_inherited",
    message="The model, its `base_url` or its `max_output_tokens` differs from the earlier job's, "
    "so it may reply otherwise. The earlier replies are not used, and the search starts again.",
)


def plan_continued(
    by: Submitter, request: OptimizeRequest, parent_id: str
) -> Draft[OptimizeSpec, OptimizePlan]:
    """Plans a job that continues another.

    What the request leaves out is the parent's. The budget is for the new job's own calls.
    """
    db, (before, plan, refused) = by.context.db, _open_parent(by, request, parent_id)
    sources = {
        "dataset": by.source("dataset", plan.pool.dataset),
        "validation": by.source("validation", plan.validation.dataset),
        "holdout": by.source("holdout", plan.holdout.dataset),
    }
    spec = _spec(by, request, before, parent_id)
    _check_unchanged(request, spec, before, sources, refused)

    keys = {stage: model_key(spec, role) for stage, role in ROLE_OF.items()}
    kept = {stage for stage, role in ROLE_OF.items() if keys[stage] == model_key(before, role)}
    working, result = checkpoints.working(db, parent_id), checkpoints.result(db, parent_id)
    if working:
        # The teacher is done, so its replies are the record of that, whatever its settings are now.
        keys["prepare"] = model_key(before, "teacher_llm")
        plan = plan.replace(taught_rows=[])
    models = [(SPLIT_OF[stage], key) for stage, key in keys.items()]
    inherited, inherited_trials = Inherited(parent_id, working=working, models=models), 0
    if "search" in kept:
        inherited = replace(inherited, race=inherit_race(db, parent_id))
        if saved := load_search(db, parent_id):
            # The parent's budget is dropped from the checkpoint: this job plans its own.
            inherited = replace(inherited, state=dict(saved.replace(budget=0)))
            inherited_trials = saved.trials_told

    holdout = plan.holdout.replace(looks=looks_so_far(db, parent_id, plan) + 1)
    plan = _replanned(
        plan.replace(inherited_trials=inherited_trials, holdout=holdout),
        spec,
        sources["dataset"],
        baselines_paid="holdout" in kept and _is_whole(result, plan, spec),
        subsets_won=inherited.race is not None and _subsets_won(result, plan),
    )
    warnings = [_seen_before(parent_id)] if plan.holdout.rows else []
    if inherited.race is None:
        warnings += race_warnings(spec.search, plan.race, plan.shares)
    if "search" not in kept:
        warnings.append(_STARTS_AGAIN)
    return Draft(spec, plan, warnings, {each.id: each for each in sources.values()}, inherited)


def _open_parent(
    by: Submitter, request: OptimizeRequest, parent_id: str
) -> tuple[OptimizeSpec, OptimizePlan, LlmSpec | None]:
    """Gives the spec with its secrets, the plan, and any model that its server no longer serves.

    A job that is paused on such a model may be continued, since it cannot be resumed.
    """
    parent = jobs.get(by.context.db, by.tenant, parent_id, "continue_from")
    if (role := refused_role(parent)) is None:
        parent = by.finished_job(parent_id, "continue_from")
    inputs = jobs.inputs(by.context.db, parent.id)
    if not (isinstance(parent.spec, OptimizeSpec) and isinstance(inputs.plan, OptimizePlan)):
        source = parent.spec.recipe_from
        fix = f"Continue {source}." if source else "Start a new job on its dataset."
        message = f"{parent.id} has no search of its own. {fix}"
        raise Invalid("cannot_continue", message, "continue_from")
    if jobs.is_leased(by.context.db, parent.id):
        message = f"{parent.id} is still storing its last replies. Try again in a moment."
        raise Conflict("job_not_finished", message, "continue_from")
    spec = by.unsealed(parent.spec, inputs.secrets, request.llms)
    return spec, inputs.plan, spec.llms[role] if role else None


def _spec(
    by: Submitter, request: OptimizeRequest, before: OptimizeSpec, parent_id: str
) -> OptimizeSpec:
    settled = settle_shots(request.search)
    search = {name: getattr(settled, name) for name in settled.model_fields_set}
    budget = request.budget.model_dump(exclude_unset=True)
    return before.with_llms(_models(by, request, before)).model_copy(
        update={
            "search": before.search.model_copy(update=search),
            "budget": before.budget.model_copy(update=budget),
            "scorer": request.scorer or before.scorer,
            "continue_from": parent_id,
        }
    )


def _models(by: Submitter, request: OptimizeRequest, parent: OptimizeSpec) -> dict[Role, LlmSpec]:
    llms, settings = parent.llms, by.context.settings
    for role, llm in request.llms.items():
        stated = {name: getattr(llm, name) for name in llm.model_fields_set}
        # The old key and price were meant for the old server and model alone.
        if role in llms and all(stated[n] == getattr(llms[role], n) for n in _PLACE & set(stated)):
            llm = llms[role].model_copy(update=stated)
        llms[role] = llm
    llms = admitted(llms, request.llms, settings, any_host=by.any_host)
    return with_shared_output({r: with_price(llm, settings) for r, llm in llms.items()}, settings)


def _is_whole(result: Result | None, plan: OptimizePlan, spec: OptimizeSpec) -> bool:
    """Whether every baseline was scored on every holdout row."""
    holdout = result.holdout if result else None
    baselines = BASELINE_NAMES.keys() - (set() if spec.search.current else {"current"})
    wanted = (len(plan.holdout.rows), baselines)
    return holdout is not None and (holdout.rows, set(holdout.baselines)) == wanted


def _subsets_won(result: Result | None, plan: OptimizePlan) -> bool:
    """Whether the race's winner picks from the search's subsets."""
    if result is None or not result.recipe.scored_on:
        return False
    return plan.pool.recipe(result.recipe).picker.needs_search


def _replanned(
    plan: OptimizePlan,
    spec: OptimizeSpec,
    dataset: Source,
    *,
    baselines_paid: bool,
    subsets_won: bool,
) -> OptimizePlan:
    """The parent's rows, with this job's race, rates and shares."""
    search, pool = spec.search, plan.pool.rows(len(dataset.rows))
    race = race_plan(search, plan.race.shots_given)
    estimator = Estimator(spec.task, dataset.rows, pool, sample_of(dataset.rows, pool), search.seed)
    rates = estimate_rates(estimator, search, spec.llms, baselines_paid)
    for_holdout = rates.holdout_row * len(plan.holdout.rows)
    for_teacher = rates.taught_row * len(plan.taught_rows)
    fewest = fewest_trials(search, race, len(plan.validation.search_rows))
    check_budget(spec.budget, for_holdout, rates.trial * min(fewest, 1) + for_teacher)
    check_length(estimator, search, race)
    reserved, kept = for_holdout + for_teacher, 0
    if spec.target_llm:
        rows, before = len(plan.validation.race_rows), reserved + rates.trial * fewest
        kept = cascade_trials(spec.task, search, rows, spec.budget, rates, before)
    shares = share_out(
        affordable(spec.budget, rates.trial, after=reserved + rates.target_trial * kept),
        fewest,
        race.pickers,
        has_race=has_race(search, race),
        skips_screen=bool(search.candidates) or subsets_won,
    ).replace(cascade_trials=kept)
    return plan.replace(race=race, rates=rates, shares=shares)


def _check_unchanged(
    request: OptimizeRequest,
    spec: OptimizeSpec,
    before: OptimizeSpec,
    sources: dict[str, Source],
    refused: LlmSpec | None,
) -> None:
    changed = [
        name
        for name, source in sources.items()
        if getattr(request, name) not in (None, getattr(before, name), source.rows)
    ]
    stated = "task" in request.model_fields_set
    if stated and not restates(request.task, before.task):
        changed.append("task")
    changed += [
        f"search.{name}"
        for name in sorted(_FIXED_SEARCH)
        if getattr(spec.search, name) != getattr(before.search, name)
    ]
    for role in ("llm", "judge_llm", "teacher_llm"):
        old = getattr(before, role)
        is_gone = old and refused and old.is_same_model(refused)
        if not is_gone and _replies_of(getattr(spec, role)) != _replies_of(old):
            changed.append(role)
    if changed:
        raise Invalid(
            "cannot_continue",
            f"`{changed[0]}` differs from the earlier job's, whose replies would then not apply. "
            "Leave it out, or start a job without `continue_from`.",
            changed[0],
        )


def _replies_of(llm: LlmSpec | None) -> dict[str, Any] | None:
    return llm.model_dump(include=_SHAPES_REPLIES) if llm else None


def _seen_before(parent_id: str) -> Notice:
    return Notice(
        code="holdout_seen_before",
        message=f"The holdout has been seen before, in {parent_id}, so this job's intervals are "
        "wider. An evaluation on new rows gives narrower ones.",
    )
