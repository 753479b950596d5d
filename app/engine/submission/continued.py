"""Plans a job that searches on from a finished one, with its replies and its checkpoint."""

from typing import Any, get_args

from app.datasets.inference.task import restates
from app.engine.job_data import SPLITS
from app.engine.stages.checkpoint import load_saved
from app.engine.stages.race import inherit_race
from app.engine.submission.draft import Draft, check_budget, unsealed
from app.engine.submission.racing import digest, race_plan, race_warnings, shot_counts
from app.engine.submission.rates import check_length, estimate_rates
from app.engine.submission.sources import Source, open_source
from app.engine.submission.subsets import settle_shots
from app.evaluation.summary import BASELINE_NAMES
from app.models.endpoints import admitted, with_shared_output
from app.selection.registry import minimum_budget
from app.store import checkpoints, jobs
from app.store.context import Context
from casebook.errors import Conflict, Invalid
from casebook.schemas.job import FINISHED, Job, JobSpec
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.plan import Plan, Split
from casebook.schemas.recipe import SEARCHED
from casebook.schemas.result import Result
from casebook.schemas.spec import JobRequest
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
    message="`max_output_tokens` differs from the earlier job's, so its replies may have been cut "
    "off elsewhere. They are not used, and the search starts again.",
)


def draft_continued(
    context: Context, tenant: str, request: JobRequest, parent_id: str, any_host: bool
) -> Draft:
    """What the request leaves out is the parent's. The budget is for the new job's own calls."""
    db, parent = context.db, jobs.get(context.db, tenant, parent_id, "continue_from")
    if parent.spec.evaluate:
        message = (
            f"{parent.id} is an evaluation, and has no search. Continue {parent.spec.evaluate}."
        )
        raise Invalid("cannot_continue", message, "continue_from")
    if parent.status not in FINISHED:
        message = f"{parent.id} is {parent.status}. Wait for it to finish, or cancel it."
        raise Conflict("job_not_finished", message, "continue_from")
    if jobs.is_leased(db, parent.id):
        message = f"{parent.id} is still storing its last replies. Try again in a moment."
        raise Conflict("job_not_finished", message, "continue_from")
    inputs = jobs.inputs(db, parent.id)
    plan = inputs.plan
    sources = {
        name: open_source(db, tenant, name, dataset_id)
        for name, dataset_id in [
            ("dataset", plan.pool_dataset),
            ("validation", plan.validation_dataset),
            ("holdout", plan.holdout_dataset),
        ]
    }
    settled = settle_shots(request.search)
    search = {name: getattr(settled, name) for name in settled.model_fields_set}
    before = unsealed(context, parent.spec, inputs.secrets, request)
    budget = request.budget.model_dump(exclude_unset=True)
    llms = _models(context, request, before, any_host)
    spec = before.with_llms(llms).model_copy(
        update={
            "search": parent.spec.search.model_copy(update=search),
            "budget": parent.spec.budget.model_copy(update=budget),
            "scorer": request.scorer or before.scorer,
            "continue_from": parent.id,
        }
    )
    _check_unchanged(request, spec, parent.spec, sources)

    # A digest from an earlier release is kept while nothing that it stood for has changed.
    is_taught = bool(checkpoints.working(db, parent.id))
    splits = SPLITS if is_taught or not plan.taught_rows else get_args(Split)
    changed = {split for split in splits if digest(spec, split) != digest(parent.spec, split)}
    digests = plan.digests | {split: digest(spec, split) for split in changed}
    result = checkpoints.bare_result(db, parent.id)
    saved = None if "validation" in changed else load_saved(db, parent.id)
    paid = "holdout" not in changed and _is_whole(result, plan, spec)
    race = None if "validation" in changed else inherit_race(db, parent.id)
    counts = shot_counts(spec.search, plan.shots_given)
    if is_taught:
        plan = plan.model_copy(update={"taught_rows": []})
    won = bool(race and result and result.generator in SEARCHED and result.recipe.scored_on)
    plan = _replanned(plan, spec, counts, sources["dataset"], paid, won).model_copy(
        update={"inherited_pairs": saved.pairs_told if saved else 0, "digests": digests}
    )
    warnings = [_seen_before(parent)] if plan.holdout_rows else []
    warnings += [] if race else race_warnings(spec.search, counts, plan.generator_pairs)
    return Draft(
        spec,
        plan,
        [*warnings, _STARTS_AGAIN] if "validation" in changed else warnings,
        {source.id: source for source in sources.values()},
        # The parent's budget is dropped from the checkpoint: this job plans its own.
        state=dict(saved.model_copy(update={"budget": 0})) if saved else None,
        race=race,
    )


def _models(
    context: Context, request: JobRequest, parent: JobSpec, any_host: bool
) -> dict[Role, LlmSpec]:
    llms = parent.llms
    for role, llm in request.llms.items():
        stated = {name: getattr(llm, name) for name in llm.model_fields_set}
        # The old key and price were meant for the old server and model alone.
        if role in llms and all(stated[n] == getattr(llms[role], n) for n in _PLACE & set(stated)):
            llm = llms[role].model_copy(update=stated)
        llms[role] = llm
    return with_shared_output(
        admitted(llms, request.llms, context.settings, any_host=any_host), context.settings
    )


def _is_whole(result: Result | None, plan: Plan, spec: JobSpec) -> bool:
    """Whether every baseline was scored on every holdout row."""
    holdout = result.holdout if result else None
    baselines = len(BASELINE_NAMES) - (not spec.search.current)
    wanted = (len(plan.holdout_rows), baselines)
    return holdout is not None and (holdout.rows, len(holdout.baselines)) == wanted


def _replanned(
    plan: Plan,
    spec: JobSpec,
    counts: list[int],
    dataset: Source,
    baselines_paid: bool,
    subsets_won: bool,
) -> Plan:
    pool = plan.pool_rows(len(dataset.rows))
    rates = estimate_rates(spec.task, spec.search, spec.llms, dataset.rows, pool, baselines_paid)
    for_holdout = rates.holdout_row * len(plan.holdout_rows)
    for_teacher = rates.taught_row * len(plan.taught_rows)
    check_budget(spec.budget, for_holdout, rates.pair + for_teacher)
    check_length(spec.task, spec.search, counts[0], dataset.rows, pool)
    least = minimum_budget(spec.search, len(plan.search_rows))
    racing = race_plan(
        spec.search, counts, spec.budget, rates.pair, for_holdout + for_teacher, least, subsets_won
    )
    return plan.model_copy(update={"rates": rates, **racing})


def _check_unchanged(
    request: JobRequest, spec: JobSpec, before: JobSpec, sources: dict[str, Source]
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
    changed += [
        role
        for role in ("llm", "judge_llm", "teacher_llm")
        if _replies_of(getattr(spec, role)) != _replies_of(getattr(before, role))
    ]
    if changed:
        raise Invalid(
            "cannot_continue",
            f"`{changed[0]}` differs from the earlier job's, whose replies would then not apply. "
            "Leave it out, or start a job without `continue_from`.",
            changed[0],
        )


def _replies_of(llm: LlmSpec | None) -> dict[str, Any] | None:
    return llm.model_dump(include=_SHAPES_REPLIES) if llm else None


def _seen_before(parent: Job) -> Notice:
    return Notice(
        code="holdout_seen_before",
        message=f"The holdout has been seen before, in {parent.id}. Continuing until the verdict "
        "pleases you overstates it: confirm it on new rows.",
    )
