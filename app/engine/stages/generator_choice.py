"""The generator phase: under `auto`, try each routing on rows that the search did not use."""

from statistics import fmean

from app.domain.result import GeneratorTrial, Result, Routing
from app.domain.values import Subset
from app.engine.stages import holdout
from app.engine.stages.job_run import JobRun
from app.evaluation.routing import choose, routings


async def choose_generator(run: JobRun, result: Result) -> Result:
    tried = routings(len(result.subsets))
    started = [
        [
            run.scorer.start("generator", run.data.asked("validation", subset, row))
            for subset in picks
        ]
        for row, picks in _affordable_picks(run, result, tried).items()
    ]
    holdout.start_early(run, batch=1)
    by_row = [[each.score for each in await run.wait_for(tasks)] for tasks in started]
    complete = [[score or 0.0 for score in scores] for scores in by_row if None not in scores]
    if not complete:
        return result
    scores = dict(zip(tried, zip(*complete, strict=True), strict=True))
    chosen = choose(scores)
    trials = [
        GeneratorTrial(**dict(routing), score=fmean(its), scored_on=len(its))
        for routing, its in scores.items()
    ]
    return result.model_copy(
        update={
            "generator": chosen.generator,
            "routed_subsets": chosen.subsets,
            "generator_trials": trials,
        }
    )


def _affordable_picks(run: JobRun, result: Result, tried: list[Routing]) -> dict[int, list[Subset]]:
    """Each routing's subset, row by row. Routings that agree on a row share its call."""
    plan, ranked = run.data.plan, [subset.rows for subset in result.subsets]
    by_row, pairs = {}, 0
    for row in plan.generator_rows:
        picks = [run.data.routed(routing, ranked, "validation", row) for routing in tried]
        pairs += len(set(picks))
        if pairs > plan.generator_pairs:
            break
        by_row[row] = picks
    return by_row
