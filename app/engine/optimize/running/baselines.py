"""The free prompts that an optimization's winner is compared with on the holdout."""

import asyncio
from functools import partial
from itertools import islice

from app.engine.optimize.running.data import JobData, OptimizeRun
from app.engine.stages.holdout import Rival, score_holdout
from app.evaluation.summary import summarise
from app.store import datasets
from app.store.calls import CallResult
from casebook.answering.answerers import by_cascade
from casebook.prompting.compose import Composer, compose
from casebook.prompting.pickers import NearestRows, NoExamples, RandomRows
from casebook.prompting.pool import Pool
from casebook.prompting.query import Query
from casebook.prompting.recipe import ZERO_SHOT, Recipe
from casebook.prompting.wordings import OwnMessages
from casebook.schemas.result import Baseline, Holdout, Result
from casebook.schemas.spec import SearchSpec


def baselines_of(search: SearchSpec) -> dict[Baseline, Recipe]:
    baselines: dict[Baseline, Recipe] = {
        "zero_shot": ZERO_SHOT,
        "random": Recipe(RandomRows.of(search.subset_size)),
        "knn_pool": Recipe(NearestRows.of(search.subset_size)),
    }
    if search.own_prompt:
        baselines["current"] = Recipe(NoExamples.of(), OwnMessages(prompt=search.own_prompt))
    elif search.current_rows:
        baselines["current"] = Recipe.fixed(search.current_rows)
    return baselines


async def score_beside_baselines(run: OptimizeRun, data: JobData, chosen: Result) -> Holdout | None:
    """Scores the race's winner, and the cascade if there is one."""
    baselines = baselines_of(run.spec.search)
    raced = {run.plan.pool.recipe(each): each.id for each in chosen.recipes}
    rivals = {
        name: Rival(partial(_start, run, each), raced.get(each)) for name, each in baselines.items()
    }
    return await score_holdout(
        run,
        data.pool,
        data.holdout,
        run.plan.pool.recipe(chosen.recipe),
        rivals,
        partial(summarise, rivals=baselines),
        by_cascade(chosen, run.plan.pool.recipe) if chosen.cascade else None,
    )


async def check_target(run: OptimizeRun) -> None:
    """Finds a wrong `target_llm` before the search is paid for, with a call the holdout needs."""
    holdout = run.plan.holdout
    if not (holdout.rows and run.spec.target_llm):
        return
    rows = await asyncio.to_thread(datasets.rows_at, run.db, holdout.dataset, holdout.rows[:1])
    [query] = [Query(row, number=number) for number, row in rows.items()]
    asked = compose(ZERO_SHOT, Pool(run.spec.task, {}), query)
    [result] = await run.wait_for([run.trials.start("holdout", asked)])
    if result.inherited:
        await run.trials.test_endpoint("target_llm", "generator")


class EarlyBaselines:
    """Starts the holdout's baselines before the race has ended.

    Baselines depend on no result, so they can use the slots that a stage's last pulls free.
    """

    def __init__(self, run: OptimizeRun, data: JobData) -> None:
        self._run = run
        self._data = data
        rows = run.plan.holdout.rows
        self._rows = iter(rows[: 3 * len(rows) // 4])

    def start_some(self) -> None:
        run, data, llm = self._run, self._data, self._run.spec.target
        for row in islice(self._rows, 2 * llm.concurrency // 5):
            composer = Composer(data.pool, data.holdout.query(row), llm)
            for baseline in baselines_of(run.spec.search).values():
                _start(run, baseline, composer)


def _start(run: OptimizeRun, baseline: Recipe, composer: Composer) -> asyncio.Task[CallResult]:
    return run.trials.start("holdout", composer.compose(baseline))
