"""Takes an optimization through its phases, from wherever its last slice left it."""

import asyncio

from app.engine.optimize.running.advised_rival import with_advised_rival
from app.engine.optimize.running.answering import fit_answering, why_no_cascade, with_holdout_joins
from app.engine.optimize.running.baselines import check_target, score_beside_baselines
from app.engine.optimize.running.data import JobData, OptimizeRun
from app.engine.optimize.running.data_hints import warn_about_data
from app.engine.optimize.running.driver import Driver
from app.engine.optimize.running.findings import Raced, Searched, result_before_race, result_of
from app.engine.optimize.running.fit import BackgroundFit
from app.engine.optimize.running.race import RecipeRace
from app.engine.optimize.running.search import SubsetSearch
from app.engine.optimize.running.teach import teach
from app.engine.stages.embed import embed_datasets
from app.planning.budget import SearchShare
from app.selection.strategy import StopReason
from app.store import checkpoints
from casebook.schemas.result import Result

_MOST_BESIDE_CASCADE = 2 / 3
"""Of the search's full budget."""


async def run(run: OptimizeRun) -> Result:
    if run.job.phase == "prepare":
        await _prepare(run)
    data = await asyncio.to_thread(JobData.load, run.db, run.job, run.spec, run.plan)
    fit = BackgroundFit(run, data)
    if run.job.phase == "holdout":
        searched, raced = await _stored_findings(run)
    else:
        searched, raced = await _choose(run, data, fit)
    data, winner = (await fit.fitted()).data, run.plan.pool.recipe(raced.recipes[0])
    holdout = await score_beside_baselines(run, data, result_of(searched, raced))
    raced = await with_holdout_joins(run, data, raced)
    suspects = await fit.fit_served()
    await warn_about_data(run, data.pool, winner, holdout, list(suspects))
    return with_advised_rival(result_of(searched, raced, holdout, suspects), run.spec)


async def _prepare(run: OptimizeRun) -> None:
    plan = run.plan
    await embed_datasets(run, run.spec.task, plan.pool, plan.datasets)
    await check_target(run)
    if plan.taught_rows:
        await teach(run)
    elif run.ledger.allocation["prepare"].count:
        # Nothing else would call the model, and serving needs to know the settings that it takes.
        await run.trials.test_endpoint("target_llm", "prepare")


async def _choose(run: OptimizeRun, data: JobData, fit: BackgroundFit) -> tuple[Searched, Raced]:
    """Runs the search, if the job has one, and then the race."""
    ledger, shares, driver = run.ledger, run.plan.shares, Driver(run, data)
    race = await asyncio.to_thread(RecipeRace, run, fit, driver)
    searched, stop_reason = Searched(), run.job.stop_reason
    if run.job.phase == "generator":
        searched, _ = await _stored_findings(run)
    else:
        if shares.search:
            searched, stop_reason = await _search(run, data, shares.search, driver, race, fit)
        if shares.race_trials:
            so_far = result_before_race(run.spec.search, searched)
            await ledger.write(ledger.lease.enter, "generator", so_far, stop_reason=stop_reason)
    ranked = await race.finish(searched, shares_calls=await _shares_calls(run, fit))
    raced = await fit_answering(run, await fit.fitted(), driver, ranked)
    await driver.setup_check.conclude()
    chosen = result_of(searched, raced)
    await ledger.write(ledger.lease.enter, "holdout", chosen, stop_reason=stop_reason)
    return searched, raced


async def _search(
    run: OptimizeRun,
    data: JobData,
    share: SearchShare,
    driver: Driver,
    race: RecipeRace,
    fit: BackgroundFit,
) -> tuple[Searched, StopReason]:
    """The search opens, and gets more of its budget the likelier it is to win the race."""
    if run.job.phase == "prepare":
        await run.ledger.write(run.ledger.lease.enter, "search")
    search = await asyncio.to_thread(SubsetSearch, run, data, share, driver)
    if not race.has_started:
        await search.spend(share.opening_trials)
    if share.opening_trials and share.screen_trials:
        part = await race.screen(share.screen_trials, search.most_trials)
        if await _shares_calls(run, fit):
            part = min(part, _MOST_BESIDE_CASCADE)
        more = round(part * max(search.most_trials - share.opening_trials, 0))
        await search.spend(None if part == 1 else share.opening_trials + more)
    return search.conclude()


async def _shares_calls(run: OptimizeRun, fit: BackgroundFit) -> bool:
    """Whether a cascade will be fitted with calls that the search and the race leave."""
    return not (run.spec.target_llm or why_no_cascade(run, (await fit.fitted()).data))


async def _stored_findings(run: OptimizeRun) -> tuple[Searched, Raced]:
    stored = await asyncio.to_thread(checkpoints.required_result, run.db, run.job)
    raced = Raced(stored.recipes, stored.joins, stored.cascade, stored.why_no_cascade)
    return Searched(stored.subsets, stored.effects), raced
