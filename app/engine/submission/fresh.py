"""Plans a job that starts from nothing."""

from app.datasets.answer_lists import list_warnings
from app.datasets.inference import infer_task
from app.domain.errors import Invalid
from app.domain.job import JobSpec
from app.domain.plan import Plan, Spend
from app.domain.recipe import SEARCHED
from app.domain.spec import JobRequest, SearchSpec
from app.domain.values import Row
from app.engine.job_data import SPLITS
from app.engine.submission.division import Divider, Wanted
from app.engine.submission.draft import Draft, admit_models, check_budget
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
from app.evaluation.allocation import DEFAULT_ROWS, default_holdout
from app.selection.registry import minimum_budget
from app.selection.strategy import NEWEST_VERSION
from app.store.context import Context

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

    llms = admit_models(request, context.settings, any_host)
    dataset = open_source(context.db, tenant, "dataset", request.dataset)
    validation, holdout = (
        wanted("validation", request.validation),
        wanted("holdout", request.holdout),
    )
    task, search, budget = (
        infer_task(request.task, dataset.rows),
        settle_shots(request.search),
        request.budget,
    )

    divider = Divider(task, search, dataset)
    rates = estimate_rates(task, search, llms, dataset.rows, divider.usable)
    spared = default_holdout(budget, rates.holdout_row, _least(search, rates.pair, DEFAULT_ROWS))
    parts = divider.divide(validation, holdout, spared)
    for_holdout = rates.holdout_row * len(parts.holdout)
    least_search = _least(search, rates.pair, len(parts.validation))
    check_budget(budget, for_holdout, least_search)

    spec = JobSpec(
        dataset=dataset.id,
        validation=validation.id if isinstance(validation, Source) else len(parts.validation),
        holdout=holdout.id if isinstance(holdout, Source) else len(parts.holdout),
        task=task,
        search=search,
        budget=budget,
        llm=llms["llm"],
    ).with_llms(llms)
    shots_given = "shots" in request.search.model_fields_set
    counts = shot_counts(search, shots_given)
    check_length(task, search, counts[0], dataset.rows, divider.usable)

    # Rows that the caller set aside stay aside. Otherwise no row need be lost to the pool.
    cross_fitted, searched = validation is None, parts.validation
    pool, raced = (
        (parts.pool + searched, divider.lend(LENT_ROWS)) if cross_fitted else (parts.pool, [])
    )
    if search.generator in ("auto", *SEARCHED) and has_race(search, counts):
        kept = len(searched) - max(int(_RACED_SHARE * len(searched)) - len(raced), 0)
        searched, raced = searched[:kept], raced + searched[kept:]
    least = minimum_budget(search, len(searched))
    sources = [part if isinstance(part, Source) else dataset for part in (validation, holdout)]
    plan = Plan(
        pool_dataset=dataset.id,
        validation_dataset=sources[0].id,
        holdout_dataset=sources[1].id,
        outside_pool=sorted(set(range(len(dataset.rows))) - set(pool)),
        search_rows=searched,
        generator_rows=raced,
        holdout_rows=parts.holdout,
        cross_fitted=cross_fitted,
        shots_given=shots_given,
        rates=rates,
        search_version=NEWEST_VERSION,
        digests={split: digest(spec, split) for split in SPLITS},
        embedding_model=context.settings.embedding_model,
        **race_plan(search, counts, budget, rates.pair, for_holdout, least),
    )
    warnings = divider.warnings + list_warnings(request.task, task)
    warnings += race_warnings(search, counts, plan.generator_pairs)
    return Draft(spec, plan, warnings, {source.id: source for source in (dataset, *sources)})


def _least(search: SearchSpec, pair: Spend, rows: int) -> Spend:
    return pair * minimum_budget(search, rows)


_WHAT_TO_GIVE = {
    "dataset": "Give the id from POST /v1/datasets, or a list of rows.",
    "llm": 'Give {"base_url", "model", "api_key"}, or {"endpoint": "local"}.',
}
