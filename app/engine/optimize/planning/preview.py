"""What the estimate shows of an optimization."""

from app.engine.submission.draft import Draft, Preview
from app.engine.submission.estimates import Estimator
from app.planning.budget import with_search_limit
from app.planning.plan import OptimizePlan
from casebook.schemas.job import OptimizeSpec


def preview(draft: Draft[OptimizeSpec, OptimizePlan]) -> Preview:
    plan, search, validation = draft.plan, draft.spec.search, draft.plan.validation
    allocation = plan.allocate(draft.spec.budget)
    if search.candidates:
        subsets = len(search.candidates) + (1 if search.current_rows else 0)
        allocation = with_search_limit(allocation, subsets * len(validation.search_rows))
    shown = {stage: work for stage, work in allocation.items() if stage != "prepare" or work.count}

    rows = draft.sources[plan.pool.dataset].rows
    withheld = set(validation.withheld(validation.search_rows))
    pool = [row for row in plan.pool.rows(len(rows)) if row not in withheld]
    sizes = {
        "pool": len(pool),
        "validation": len(validation.search_rows if withheld else validation.race_rows),
        "holdout": len(plan.holdout.rows),
    }
    query = draft.sources[validation.dataset].rows[validation.search_rows[0]]
    estimator = Estimator(draft.spec.task, rows, pool, [query], search.seed)
    [prompt] = estimator.prompts(max(plan.race.shot_counts), search.candidates or ())
    return Preview(shown, sizes, prompt)
