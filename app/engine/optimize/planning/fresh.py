"""Plans an optimization that starts from nothing."""

from app.datasets.checks.notices import task_warnings
from app.datasets.inference.answer_kinds import cleaned
from app.datasets.inference.output_shape import with_structure
from app.engine.optimize.planning.division import Divider, Wanted
from app.engine.optimize.planning.embedding import plan_embedding
from app.engine.optimize.planning.own_slots import check_slots
from app.engine.optimize.planning.racing import (
    cascade_trials,
    fewest_trials,
    has_race,
    needs_search,
    race_plan,
    race_warnings,
    wordings_of,
)
from app.engine.optimize.planning.rates import check_length, estimate_rates
from app.engine.optimize.planning.subsets import settle_shots
from app.engine.optimize.planning.teaching import fewest_taught, task_of, teaching_warnings
from app.engine.submission.draft import Draft, Submitter
from app.engine.submission.estimates import Estimator, sample_of
from app.engine.submission.sources import Source
from app.models.endpoints import with_shared_output
from app.planning.budget import (
    DEFAULT_ROWS,
    affordable,
    check_budget,
    default_holdout,
    rows_to_teach,
    share_out,
)
from app.planning.plan import OptimizePlan, PoolPlan
from app.scoring.settling import with_spellings
from casebook.errors import Invalid
from casebook.schemas.job import OptimizeSpec
from casebook.schemas.llm import LlmSpec
from casebook.schemas.requests import OptimizeRequest
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_TRIALS_TO_A_TINY_ROW = 4
"""More would only ask about the same few rows again."""
_WHAT_TO_GIVE = {
    "dataset": "Give the id from POST /v1/datasets, or a list of rows.",
    "llm": 'Give {"base_url", "model", "api_key"}, or {"endpoint": "local"}.',
}


def plan_fresh(by: Submitter, request: OptimizeRequest) -> Draft[OptimizeSpec, OptimizePlan]:
    if request.dataset is None or request.llm is None:
        name = "dataset" if request.dataset is None else "llm"
        raise Invalid("missing_field", f"`{name}` is missing. {_WHAT_TO_GIVE[name]}", name)
    settings, budget = by.context.settings, request.budget
    llms = with_shared_output(by.admit(request.llms), settings)
    dataset = by.source("dataset", request.dataset)
    validation = _wanted(by, "validation", request.validation)
    holdout = _wanted(by, "holdout", request.holdout)
    others = [part for part in (validation, holdout) if isinstance(part, Source)]
    task, search = _task(request, llms["llm"], dataset, others), settle_shots(request.search)
    race = race_plan(search, shots_given="shots" in request.search.model_fields_set)

    # The holdout is paid for first, then the teacher. The search and the race share the rest.
    divider = Divider(task, search, dataset, validation, holdout)
    queries = sample_of(dataset.rows, divider.usable)
    estimator = Estimator(task, dataset.rows, divider.usable, queries, search.seed)
    rates = estimate_rates(estimator, search, llms)
    fewest = min(fewest_taught(task, search), len(divider.usable))
    before = rates.trial * fewest_trials(search, race, DEFAULT_ROWS) + rates.taught_row * fewest
    parts = divider.divide(default_holdout(budget, rates.holdout_row, before))
    for_holdout = rates.holdout_row * len(parts.holdout.rows)
    least_search = rates.trial * fewest_trials(search, race, len(parts.validation))
    taught = []
    if task.rationales:
        affordable_rows = rows_to_teach(budget, rates.taught_row, for_holdout + least_search)
        taught = divider.draw(max(fewest, affordable_rows))
    for_teacher = rates.taught_row * len(taught)
    check_budget(budget, for_holdout, least_search + for_teacher)
    check_length(estimator, search, race)
    if divider.is_tiny and not others and "max_calls" not in budget.model_fields_set:
        choosing = rates.trial * (_TRIALS_TO_A_TINY_ROW * divider.groups)
        enough = (for_holdout + for_teacher).calls + max(choosing.calls, least_search.calls)
        budget = budget.replace(max_calls=min(budget.max_calls, enough))

    # Rows that the caller set aside stay aside. Otherwise no row need be lost to the pool.
    cross_fitted = validation is None and not taught
    pool = set(taught) or divider.pool(parts.validation if cross_fitted else [])
    scored = divider.validation_plan(
        parts.validation,
        cross_fitted=cross_fitted,
        has_both=needs_search(race) and has_race(search, race),
    )
    reserved, kept = for_holdout + for_teacher, 0
    if "target_llm" in llms:
        rows = len(scored.race_rows)
        kept = cascade_trials(task, search, rows, budget, rates, reserved + least_search)
    shares = share_out(
        affordable(budget, rates.trial, after=reserved + rates.target_trial * kept),
        fewest_trials(search, race, len(scored.search_rows)),
        race.pickers,
        has_race=has_race(search, race),
        skips_screen=bool(search.candidates),
    ).replace(cascade_trials=kept)

    spec = OptimizeSpec(
        dataset=dataset.id,
        validation=validation.id if isinstance(validation, Source) else len(parts.validation),
        holdout=holdout.id if isinstance(holdout, Source) else len(parts.holdout.rows),
        task=task,
        search=search,
        budget=budget,
        llm=llms["llm"],
        scorer=request.scorer,
    ).with_llms(llms)
    plan = OptimizePlan(
        pool=PoolPlan(
            dataset=dataset.id,
            outside=sorted(set(range(len(dataset.rows))) - pool),
            # A row that was not taught has no working to show.
            joining=[] if taught else [row for row in divider.servable() if row not in pool],
            unembedded=divider.unusable(),
            **plan_embedding(task, dataset.rows, pool, settings),
            seed=search.seed,
            shots=search.subset_size,
            wordings=wordings_of(task, search),
            stated_labels=cleaned(request.task.tags or request.task.labels or []),
        ),
        validation=scored,
        holdout=parts.holdout,
        taught_rows=taught,
        race=race,
        rates=rates,
        shares=shares,
    )
    warnings = [
        *divider.warnings,
        *task_warnings(request.task, task, dataset.rows),
        *teaching_warnings(task),
        *race_warnings(search, race, shares),
    ]
    return Draft(spec, plan, warnings, {source.id: source for source in (dataset, *others)})


def _wanted(by: Submitter, name: str, given: int | str | list[Row] | None) -> Wanted:
    return given if given is None or isinstance(given, int) else by.source(name, given)


def _task(request: OptimizeRequest, llm: LlmSpec, dataset: Source, others: list[Source]) -> Task:
    asked = request.task
    if request.scorer:
        asked = asked.model_copy(update={"metric": asked.metric or "remote"})
    task = task_of(asked, dataset.rows)
    for source in others:
        task = with_spellings(task, source.rows)
    if own_prompt := request.search.own_prompt:
        check_slots(task, own_prompt, [dataset, *others])
    return with_structure(task, llm, dataset.rows)
