"""Fits what a label task's answers need: each prompt's join, and the cascade if it will help."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from app.cascade import conditions
from app.cascade.cases import Cases, Said
from app.cascade.join import combined, fit_join
from app.cascade.threshold import fit_threshold
from app.engine.optimize.running.cascade import CascadeRace
from app.engine.optimize.running.data import JobData, OptimizeRun
from app.engine.optimize.running.driver import Driver
from app.engine.optimize.running.findings import Raced
from app.engine.optimize.running.fit import Fitted
from app.engine.optimize.running.replies import Replies
from app.planning.budget import Stage
from casebook.prompting.compose import Composed, Composer
from casebook.prompting.recipe import Recipe
from casebook.schemas.cascade import Join
from casebook.schemas.recipe import RankedRecipe


def why_no_cascade(run: OptimizeRun, data: JobData) -> str | None:
    """The reason, if one is known before any call is spent on it."""
    spec, plan = run.spec, run.plan
    return (
        conditions.why_not_planned(spec.task, spec.search, len(plan.validation.race_rows))
        or conditions.why_no_classifier(data.pool.ranker)
        or (None if data.has_raced else conditions.NO_CALLS)
    )


async def fit_answering(
    run: OptimizeRun, fitted: Fitted, driver: Driver, ranked: list[RankedRecipe]
) -> Raced:
    """`ranked` has the race's recipes, by their own scores."""
    why = why_no_cascade(run, fitted.data)
    if not fitted.has_opinions:
        return Raced(ranked, why_no_cascade=why)
    replies = await _validation_replies(run, fitted)
    if why:
        return Raced(ranked, await _joins(run, replies, ranked), why_no_cascade=why)
    race = await asyncio.to_thread(CascadeRace, run, fitted, driver, replies, ranked)
    recipe = await race.choose()
    said = await race.ask(recipe)
    raced = Raced(race.ranking(), await _joins(run, replies, race.ranking()))
    if len(said) < conditions.FEWEST_REPLIES:
        return replace(raced, why_no_cascade=conditions.NO_CALLS)
    join, max_loss = raced.joins[recipe.name], run.spec.search.max_loss
    fit = await asyncio.to_thread(fit_threshold, replies.cases, said, join, recipe.name, max_loss)
    why = conditions.why_no_help(fit)
    return replace(raced, cascade=None if why else fit.cascade, why_no_cascade=why)


async def with_holdout_joins(run: OptimizeRun, data: JobData, raced: Raced) -> Raced:
    """Lets the holdout's replies inform each prompt's confidence too.

    That changes no answer, and so no score. The cascade's own join stays as it is.
    """
    if not (run.spec.task.labels and run.plan.holdout.rows):
        return raced

    def composer(row: int) -> Composer:
        return Composer(data.pool, data.holdout.query(row), run.spec.target)

    replies = await Replies.on(run, "holdout", run.plan.holdout.rows, composer)
    others = [e for e in raced.recipes if not (raced.cascade and e.id == raced.cascade.recipe)]
    joins = dict(raced.joins)
    for name, join in (await _joins(run, replies, others)).items():
        joins[name] = combined(joins.get(name, Join()), join)
    return replace(raced, joins=joins)


async def _validation_replies(run: OptimizeRun, fitted: Fitted) -> Replies:
    stage: Stage = "cascade" if run.spec.target_llm else "generator"
    validation = run.plan.validation
    searched = set(validation.search_rows if validation.unsearched_rows else ())

    def may_ask(recipe: Recipe, asked: Composed) -> bool:
        is_flattered = recipe.picker.needs_search and asked.query.number in searched
        return fitted.is_fair(asked) and not is_flattered

    composer = partial(fitted.composer, stage=stage)
    return await Replies.on(run, stage, validation.race_rows, composer, may_ask)


async def _joins(run: OptimizeRun, replies: Replies, ranked: list[RankedRecipe]) -> dict[str, Join]:
    said = await replies.stored([run.plan.pool.recipe(each) for each in ranked])
    return await asyncio.to_thread(_fitted_joins, replies.cases, said)


def _fitted_joins(cases: Cases, said: Mapping[str, Said]) -> dict[str, Join]:
    return {name: fit_join(cases, each) for name, each in said.items() if each}
