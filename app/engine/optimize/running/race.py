"""The race among recipes: runs its pulls, and checkpoints after each.

The race starts as a screen, in the search phase, which decides how much the search gets. It ends
in the generator phase, when the search's subsets have joined it.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from app.engine.calling.stop_signal import Stop
from app.engine.optimize.running.baselines import baselines_of
from app.engine.optimize.running.checkpoint import load_race
from app.engine.optimize.running.data import JobData, OptimizeRun
from app.engine.optimize.running.driver import Driver
from app.engine.optimize.running.findings import Searched
from app.engine.optimize.running.fit import BackgroundFit
from app.engine.optimize.running.recipe_arms import RecipeArms
from app.evaluation.averages import as_score
from app.planning.budget import Stage
from app.selection import race_priors
from app.selection.race import Race, RecipePrior, without
from casebook.prompting.compose import compose
from casebook.prompting.own_prompt import needs_only_inputs
from casebook.prompting.recipe import Recipe
from casebook.prompting.wordings import OtherInstruction
from casebook.schemas.recipe import RankedRecipe
from casebook.schemas.values import Notice

_CALLS_MEASURED = 16


class RecipeRace:
    def __init__(self, run: OptimizeRun, fit: BackgroundFit, driver: Driver) -> None:
        """Reads the checkpoint, so make it off the event loop."""
        self._run = run
        self._fit = fit
        self._driver = driver
        self._saved = load_race(run.db, run.job.id)
        self._rows = run.plan.validation.race_rows
        self._baselines = baselines_of(run.spec.search)
        self._random = self._baselines["random"].name
        self._recipes: dict[str, Recipe] = {}
        self._tokens: dict[str, float] = {}
        self._race: Race

    @property
    def has_started(self) -> bool:
        return self._saved.screen_allowance is not None

    async def screen(self, trials: int, search_trials: int) -> float:
        """Races the free recipes, and gives the share of its budget that the search should get.

        Random examples stand in for the subset that the search might find.
        """
        await self._enter([], race_priors.possible_gain(search_trials))
        allowance = self._saved.screen_allowance or self._race.spent + trials
        self._update(screen_allowance=allowance)
        await self._store()
        await self._driver.drive(self._race, await self._arms("search"), "search", allowance)
        chance = self._race.chance_to_lead(self._random, race_priors.DOUBT_OF_POSSIBLE_GAIN)
        return race_priors.search_share(chance)

    async def finish(self, searched: Searched, *, shares_calls: bool) -> list[RankedRecipe]:
        """Races all the recipes, and ranks them. The first is the winner.

        If it `shares_calls` with a cascade, it takes none that are spare. Once it has had ample
        trials, it takes only half of its own.
        """
        trials = self._run.plan.shares.race_trials
        if self._saved.allowance is None and searched.subsets:
            self._update(search_gain=self._search_gain(searched))
        await self._enter(searched.rows, None)
        race, arms, keep = self._race, await self._arms("generator"), self._keep_allowance
        if self._saved.cascade:
            # The cascade's race has begun with this ranking, so a larger budget must not change it.
            return self._ranking()
        if shares_calls:
            least = min(race.spent + trials, race_priors.AMPLE_TRIALS)
            allowance = self._saved.allowance or max(race.spent + (trials + 1) // 2, least)
            await keep(allowance)
            await self._driver.drive(race, arms, "generator", allowance)
        elif trials:
            allowance = self._saved.allowance or race.spent + trials
            spare = partial(self._run.ledger.spare_trials, "generator")
            await self._driver.drive_while_spare(race, arms, "generator", allowance, keep, spare)
        ranked = self._ranking()
        if ranked[0].scored_on and self._saved.mistakes is None:
            self._update(mistakes=await arms.mistakes(ranked[0].id, race.scored_rows(ranked[0].id)))
            await self._store()
        return ranked

    async def _arms(self, stage: Stage) -> RecipeArms:
        fitted = await self._fit.fitted()
        return RecipeArms(
            self._run,
            fitted,
            stage,
            self._recipes,
            self._tokens,
            self._rows,
            fitted.data.weighted_score,
            self._store,
        )

    async def _keep_allowance(self, allowance: int) -> None:
        self._update(allowance=allowance)
        await self._store()

    async def _store(self) -> None:
        self._update(race=self._race.dump())
        ledger, driver = self._run.ledger, self._driver
        leader = next(each for each in self._race.standings() if each.name != self._random)
        if leader.score is not None:
            driver.leader_score = as_score(leader.score)
            driver.progress = driver.progress.replace(best_score=driver.leader_score)
        await ledger.write(ledger.lease.checkpoint_race, self._saved.model_dump(), driver.progress)

    def _update(self, **changes: object) -> None:
        self._saved = self._saved.replace(**changes)

    async def _enter(self, subsets: list[list[int]], possible_gain: float | None) -> None:
        """Sets the race up. Random examples run only in the screen, with a `possible_gain`."""
        data = (await self._fit.fitted()).data
        self._race = await asyncio.to_thread(self._new_race, data, subsets, possible_gain)

    def _new_race(
        self, data: JobData, subsets: list[list[int]], possible_gain: float | None
    ) -> Race:
        recipes = self._recipes_with(subsets)
        new = [recipe for recipe in recipes if self._recipes.get(recipe.name) != recipe]
        self._tokens |= zip((each.name for each in new), data.mean_tokens(new), strict=True)
        self._recipes = {recipe.name: recipe for recipe in recipes}
        self._update(token_scale=self._saved.token_scale or self._token_scale(data))
        self._forget_changed(recipes)
        has_signal = data.pool.ranker is not None and data.pool.ranker.has_signal
        unsearched = len(data.plan.validation.unsearched_rows) or len(self._rows)
        priors = [
            RecipePrior(
                recipe.name,
                race_priors.effects_of(recipe, has_signal, self._saved.search_gain),
                tokens=(self._saved.token_scale or 1) * self._tokens[recipe.name],
                rows=unsearched if recipe.picker.needs_search else len(self._rows),
                possible_gain=(possible_gain or 0) if recipe.name == self._random else 0,
                is_running=recipe.name != self._random or possible_gain is not None,
            )
            for recipe in recipes
        ]
        first_rows = race_priors.first_rows(data.plan.shares.race_trials)
        most_tokens = data.spec.search.max_prompt_tokens
        return Race(priors, data.concurrency, most_tokens, first_rows, self._saved.race)

    def _recipes_with(self, subsets: list[list[int]]) -> list[Recipe]:
        spec, plan, shots = self._run.spec, self._run.plan, self._run.plan.pool.shots
        instructions = [each for each in plan.pool.wordings if isinstance(each, OtherInstruction)]
        recipes = race_priors.raced_recipes(
            plan.race.pickers, plan.race.shot_counts, shots, subsets
        )
        recipes += race_priors.reworded(recipes, shots, instructions)
        own = spec.search.own_prompt
        if own and spec.search.generator == "auto" and needs_only_inputs(spec.task, own):
            recipes.append(self._baselines["current"])
        return [*recipes, self._baselines["random"]]

    def _forget_changed(self, recipes: Sequence[Recipe]) -> None:
        """Drops the scores of a recipe whose subsets were others in an earlier job."""
        saved = self._saved
        now = {r.name: list(map(list, r.picker.subsets)) for r in recipes if r.picker.subsets}
        changed = [name for name in now if saved.subsets.get(name, now[name]) != now[name]]
        race = without(saved.race, changed) if saved.race and changed else saved.race
        self._update(subsets=saved.subsets | now, race=race)

    def _token_scale(self, data: JobData) -> float | None:
        """The endpoint's count of tokens over our estimate, on a few prompts that were sent."""
        results = dict(self._run.trials.results)
        keys = sorted(
            key
            for key, each in results.items()
            if key.split == "validation" and key.subset and each.prompt_tokens
            if not (key.judge or key.wording)
        )[:_CALLS_MEASURED]
        sent = (
            compose(Recipe.fixed(k.subset), data.pool, data.validation.query(k.row)) for k in keys
        )
        estimated = sum(each.prompt.tokens for each in sent)
        return sum(results[key].prompt_tokens for key in keys) / estimated if keys else None

    def _search_gain(self, searched: Searched) -> float:
        rows, top = set(self._run.plan.validation.search_rows), searched.subsets[0]
        scores = [
            each.score
            for key, each in self._run.trials.results_of("search").items()
            if key.row in rows and each.score is not None
        ]
        return race_priors.search_gain(top.score, top.scored_on, fmean(scores or [top.score]))

    def _ranking(self) -> list[RankedRecipe]:
        standings = [each for each in self._race.standings() if each.name != self._random]
        most = self._run.spec.search.max_prompt_tokens
        if most and standings[0].tokens > most:
            message = (
                f"No recipe that worked keeps to `search.max_prompt_tokens`, {most:,}: the "
                f"shortest has {min(each.tokens for each in standings):,.0f}. Raise it in a "
                "job with `continue_from`, which keeps these replies."
            )
            raise Stop("failed", Notice(code="no_recipe_fits", message=message))
        return [
            self._recipes[each.name].ranked(
                each.score and as_score(each.score), each.scored_on, round(each.tokens, 1)
            )
            for each in standings
        ]
