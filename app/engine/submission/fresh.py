"""Plans a job that starts from nothing."""

from typing import get_args

from app.datasets.checks.notices import task_warnings
from app.datasets.inference.output_shape import with_structure
from app.engine.submission.division import Divider, Wanted
from app.engine.submission.draft import Draft, admit_models, check_budget
from app.engine.submission.own_slots import check_slots
from app.engine.submission.racing import (
    LENT_ROWS,
    digest,
    has_race,
    race_plan,
    race_warnings,
    shot_counts,
)
from app.engine.submission.rates import check_length, estimate_rates
from app.engine.submission.sources import Source, open_source
from app.engine.submission.subsets import settle_shots
from app.engine.submission.teaching import fewest_taught, rows_to_teach, task_of, teaching_warnings
from app.evaluation.allocation import DEFAULT_ROWS, default_holdout
from app.models.endpoints import with_shared_output
from app.selection.registry import minimum_budget
from app.store.context import Context
from casebook.errors import Invalid
from casebook.schemas.job import JobSpec
from casebook.schemas.plan import Plan, Spend, Split
from casebook.schemas.recipe import SEARCHED
from casebook.schemas.spec import JobRequest, SearchSpec
from casebook.schemas.values import Row

_RACED_SHARE = 0.4
"""Of the validation rows: how many the race needs that the search has not seen."""


def draft_fresh(context: Context, tenant: str, request: JobRequest, any_host: bool) -> Draft:
    if request.dataset is None or request.llm is None:
        name = "dataset" if request.dataset is None else "llm"
        raise Invalid("missing_field", f"`{name}` is missing. {_WHAT_TO_GIVE[name]}", name)

    def wanted(name: str, given: int | str | list[Row] | None) -> Wanted:
        if given is None or isinstance(given, int):
            return given
        return open_source(context.db, tenant, name, given)

    llms = with_shared_output(admit_models(request, context.settings, any_host), context.settings)
    dataset = open_source(context.db, tenant, "dataset", request.dataset)
    validation, holdout = (
        wanted("validation", request.validation),
        wanted("holdout", request.holdout),
    )
    asked, scorer = request.task, request.scorer
    if scorer:
        asked = asked.model_copy(update={"metric": asked.metric or "remote"})
    task, search, budget = (
        task_of(asked, dataset.rows),
        settle_shots(request.search),
        request.budget,
    )
    sources = [part if isinstance(part, Source) else dataset for part in (validation, holdout)]
    if search.own_prompt:
        check_slots(task, search.own_prompt, [dataset, *sources])
    task = with_structure(task, llms["llm"], dataset.rows)

    divider = Divider(task, search, dataset, all(each is dataset for each in sources))
    rates = estimate_rates(task, search, llms, dataset.rows, divider.usable)
    fewest = min(fewest_taught(task, search), len(divider.usable))
    least_spend = _least(search, rates.pair, DEFAULT_ROWS) + rates.taught_row * fewest
    spared = default_holdout(budget, rates.holdout_row, least_spend)
    parts = divider.divide(validation, holdout, spared)
    for_holdout, least_search = (
        rates.holdout_row * len(parts.holdout),
        _least(search, rates.pair, len(parts.validation)),
    )
    taught = []
    if task.rationales:
        taught = divider.draw(
            max(fewest, rows_to_teach(budget, rates.taught_row, for_holdout + least_search))
        )
    for_teacher = rates.taught_row * len(taught)
    check_budget(budget, for_holdout, least_search + for_teacher)

    spec = JobSpec(
        dataset=dataset.id,
        validation=validation.id if isinstance(validation, Source) else len(parts.validation),
        holdout=holdout.id if isinstance(holdout, Source) else len(parts.holdout),
        task=task,
        search=search,
        budget=budget,
        llm=llms["llm"],
        scorer=scorer,
    ).with_llms(llms)
    shots_given = "shots" in request.search.model_fields_set
    counts = shot_counts(search, shots_given)
    check_length(task, search, counts[0], dataset.rows, divider.usable)

    # Rows that the caller set aside stay aside. Otherwise no row need be lost to the pool.
    cross_fitted, searched = validation is None and not taught, parts.validation
    pool = set(taught or parts.pool).union(searched * cross_fitted) - set(search.exclude)
    raced = divider.lend(LENT_ROWS) if validation is None else []
    if search.generator in ("auto", *SEARCHED) and has_race(search, counts):
        kept = len(searched) - max(int(_RACED_SHARE * len(searched)) - len(raced), 0)
        searched, raced = searched[:kept], raced + searched[kept:]
    least = minimum_budget(search, len(searched))
    plan = Plan(
        pool_dataset=dataset.id,
        validation_dataset=sources[0].id,
        holdout_dataset=sources[1].id,
        outside_pool=sorted(set(range(len(dataset.rows))) - pool),
        taught_rows=taught,
        search_rows=searched,
        generator_rows=raced,
        holdout_rows=parts.holdout,
        cross_fitted=cross_fitted,
        shots_given=shots_given,
        rates=rates,
        digests={split: digest(spec, split) for split in get_args(Split)},
        embedding_model=context.settings.embedding_model,
        **race_plan(search, counts, budget, rates.pair, for_holdout + for_teacher, least),
    )
    warnings = (
        divider.warnings + task_warnings(request.task, task, dataset.rows) + teaching_warnings(task)
    )
    warnings += race_warnings(search, counts, plan.generator_pairs)
    return Draft(spec, plan, warnings, {source.id: source for source in (dataset, *sources)})


def _least(search: SearchSpec, pair: Spend, rows: int) -> Spend:
    return pair * minimum_budget(search, rows)


_WHAT_TO_GIVE = {
    "dataset": "Give the id from POST /v1/datasets, or a list of rows.",
    "llm": 'Give {"base_url", "model", "api_key"}, or {"endpoint": "local"}.',
}
