"""Pays for the race's pulls, and checkpoints after each.

The race starts as a screen, in the search phase, which decides how much the search gets. It ends
in the generator phase, when the search's subsets have joined it.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from pydantic import Field

from app.engine.calling.ledger import Stage
from app.engine.calling.scorer import UNPAID
from app.engine.calling.stop_signal import Stop
from app.engine.job_data import JobData
from app.engine.stages import holdout
from app.engine.stages.fit import BackgroundFit
from app.engine.stages.job_run import JobRun
from app.engine.stages.setup_check import SetupCheck
from app.selection import race_priors
from app.selection.race import PULL_ROWS, Contender, Pull, Race, without
from app.store import checkpoints
from app.store.calls import CallResult
from app.store.database import Database
from casebook.prompting.compose import compose
from casebook.prompting.own_prompt import needs_only_inputs
from casebook.schemas.recipe import SEARCHED, Entrant, Recipe
from casebook.schemas.result import Result, race_fields
from casebook.schemas.values import Notice, Value

_CALLS_MEASURED = 16


class SavedRace(Value):
    screen_allowance: int | None = None
    allowance: int | None = None
    """The pairs that the race may have asked for, by the screen's end and by its own."""
    search_gain: float = 0.0
    token_scale: float | None = None
    """The tokens that the endpoint counts for each one that we estimate."""
    subsets: dict[str, list[list[int]]] = Field(default_factory=dict)
    """By entrant, the subsets that its scores are of."""
    race: dict[str, Any] | None = None


def load_race(db: Database, job_id: str) -> SavedRace:
    return SavedRace.model_validate(checkpoints.race(db, job_id) or {}, extra="ignore")


def inherit_race(db: Database, parent_id: str) -> dict[str, Any] | None:
    """The parent's scores, for a job that continues it and plans its own allowances."""
    saved = load_race(db, parent_id)
    if saved.race is None:
        return None
    race = without(saved.race, ())
    return dict(SavedRace(token_scale=saved.token_scale, subsets=saved.subsets, race=race))


class RecipeRace:
    def __init__(self, run: JobRun, fit: BackgroundFit, setup_check: SetupCheck) -> None:
        """Reads the checkpoint, so make it off the event loop."""
        self._run = run
        self._data = data = run.data
        self._fit = fit
        self._setup_check = setup_check
        self._saved = load_race(run.db, data.job.id)
        self._rows = data.plan.race_rows
        self._recipes: dict[str, Recipe] = {}
        self._tokens: dict[str, float] = {}

    @property
    def has_started(self) -> bool:
        return self._saved.screen_allowance is not None

    async def screen(self, search_pairs: int) -> float:
        """The share of these pairs that the search has earned. Random examples stand in for it."""
        data, headroom = (await self._fit.ranked()).data, race_priors.headroom(search_pairs)
        race = await asyncio.to_thread(self._enter, data, [], headroom)
        allowance = self._saved.screen_allowance or race.spent + self._data.plan.screen_pairs
        self._save(screen_allowance=allowance)
        await self._pull_until_stopped(race, "search", allowance)
        chance = race.chance_to_lead("random", race_priors.DOUBT_OF_HEADROOM)
        return race_priors.search_share(chance)

    async def finish(self, result: Result) -> Result:
        """The search's result, with the winner and every entrant."""
        plan, ledger = self._data.plan, self._run.ledger
        if self._saved.allowance is None:
            self._save(search_gain=self._search_gain(result))
        data, subsets = (await self._fit.ranked()).data, [each.rows for each in result.subsets]
        race = await asyncio.to_thread(self._enter, data, subsets, None)
        allowance = self._saved.allowance or race.spent + plan.generator_pairs
        while plan.generator_pairs:
            self._save(allowance=allowance)
            was_paid = await self._pull_until_stopped(race, "generator", allowance)
            # The search may have left some, and recipes that agree on a row share its call.
            spare = await ledger.spare_pairs("generator")
            # A last round that leaves most of the endpoint idle is not worth its time.
            fewest = max(PULL_ROWS, self._data.concurrency // 4)
            if not was_paid or race.spent < allowance or spare < fewest:
                break
            allowance = race.spent + spare
        return result.model_copy(update=race_fields(self._entrants(race)))

    def _enter(
        self, data: JobData, ranked: Sequence[Sequence[int]], headroom: float | None
    ) -> Race:
        """Random examples run only in the screen, which is when there is a `headroom`."""
        plan, search = data.plan, data.job.spec.search
        size, ranker = search.subset_size, data.pool.ranker
        recipes = race_priors.entrants(plan.generators, plan.shot_counts, size, ranked)
        recipes += race_priors.reworded(recipes, size, len(search.instructions))
        own = search.own_prompt
        if own and search.generator == "auto" and needs_only_inputs(data.task, own):
            recipes.append(Recipe.current(own))
        recipes.append(Recipe(generator="random", shots=size))
        new = [recipe for recipe in recipes if self._recipes.get(recipe.name) != recipe]
        self._tokens |= zip((each.name for each in new), data.mean_tokens(new), strict=True)
        self._recipes = {recipe.name: recipe for recipe in recipes}
        self._save(token_scale=(scale := self._saved.token_scale or self._token_scale()))
        self._forget_changed(recipes)
        has_signal = ranker is not None and ranker.has_signal
        # The search's subsets flatter themselves on its own rows.
        unsearched = len(plan.generator_rows) or len(self._rows)
        contenders = [
            Contender(
                recipe.name,
                race_priors.effects_of(recipe, has_signal, self._saved.search_gain),
                tokens=scale * self._tokens[recipe.name],
                rows=unsearched if recipe.generator in SEARCHED else len(self._rows),
                headroom=(headroom or 0) * (recipe.generator == "random"),
                is_running=recipe.generator != "random" or headroom is not None,
            )
            for recipe in recipes
        ]
        first_rows, most = race_priors.first_rows(plan.generator_pairs), search.max_prompt_tokens
        return Race(contenders, data.concurrency, most, first_rows, self._saved.race)

    def _forget_changed(self, recipes: Sequence[Recipe]) -> None:
        """An earlier job's `best` may have been another subset."""
        saved, now = self._saved, {each.name: each.subsets for each in recipes if each.subsets}
        changed = [name for name in now if saved.subsets.get(name, now[name]) != now[name]]
        race = without(saved.race, changed) if saved.race and changed else saved.race
        self._save(subsets=saved.subsets | now, race=race)

    def _token_scale(self) -> float:
        data, results = self._data, dict(self._run.scorer.results)
        counted = (
            k
            for k, each in results.items()
            if each.prompt_tokens and k.subset and not (k.judge or k.wording)
        )
        keys = sorted(key for key in counted if key.split == "validation")[:_CALLS_MEASURED]
        sent = (
            compose(Recipe.fixed(k.subset), data.pool, data.query(k.split, k.row)) for k in keys
        )
        estimated = sum(each.prompt.tokens for each in sent)
        return sum(results[key].prompt_tokens for key in keys) / estimated if keys else 1.0

    def _search_gain(self, result: Result) -> float:
        searched, top = set(self._data.plan.search_rows), result.subsets[0]
        scores = [
            each.score
            for key, each in self._run.scorer.results.items()
            if key.split == "validation" and key.row in searched and each.score is not None
        ]
        return race_priors.search_gain(top.score, top.scored_on, fmean(scores or [top.score]))

    async def _pull_until_stopped(self, race: Race, stage: Stage, allowance: int) -> bool:
        """False if the stage's money ran out first."""
        await self._checkpoint(race)
        started = deque([await self._start(pull, stage) for pull in race.pending])
        is_paid = True
        while True:
            self._run.signal.check()
            while is_paid and (pull := race.ask(allowance)):
                started.append(await self._start(pull, stage))
                if race.spent >= allowance and self._setup_check.is_satisfied:
                    holdout.start_early(self._run)
            if not started:
                return is_paid
            tasks, rows = started.popleft(), race.pending[0].rows
            found = iter(await self._run.wait_for(filter(None, tasks)))
            results = [next(found) if task else None for task in tasks]
            is_paid &= UNPAID not in results
            if is_paid or stage == "generator":
                paid = {j: r for j, r in zip(rows, results, strict=True) if r and r != UNPAID}
                race.tell(
                    [each.score if each else None for each in results],
                    tokens=sum(r.prompt_tokens for r in paid.values() if r.score is not None),
                    failed=[row for row, each in paid.items() if each.score is None],
                )
            else:
                # The end of the race has money of its own, and may ask for these rows again.
                await self._run.wait_for(filter(None, chain.from_iterable(started)))
                started.clear()
                race.pending.clear()
            await self._checkpoint(race)
            await self._setup_check.look()

    async def _start(self, pull: Pull, stage: Stage) -> list[asyncio.Task[CallResult] | None]:
        """None for a row that a searched subset would show as its own example."""
        data, recipe, tasks = self._data, self._recipes[pull.name], []
        pools = (await self._fit.ranked()).race_pools
        for row in (self._rows[at] for at in pull.rows):
            query = data.query("validation", row)
            composed = compose(recipe, pools[row], query, data.job.spec.llm)
            is_shown = data.plan.cross_fitted and row in composed.rows
            tasks.append(None if is_shown else self._run.scorer.start(stage, composed))
            await asyncio.sleep(0)
        return tasks

    def _save(self, **changes: object) -> None:
        self._saved = self._saved.model_copy(update=changes)

    async def _checkpoint(self, race: Race) -> None:
        self._save(race=race.dump())
        ledger = self._run.ledger
        await ledger.write(ledger.lease.checkpoint_race, dict(self._saved))

    def _entrants(self, race: Race) -> list[Entrant]:
        standings = [each for each in race.standings() if each.name != "random"]
        most = self._data.job.spec.search.max_prompt_tokens
        if most and standings[0].tokens > most:
            message = (
                f"No recipe that worked keeps to `search.max_prompt_tokens`, {most:,}: the "
                f"shortest has {min(each.tokens for each in standings):,.0f}. Raise it in a "
                "job with `continue_from`, which keeps these replies."
            )
            raise Stop("failed", Notice(code="no_recipe_fits", message=message))
        return [
            Entrant.entered(
                self._recipes[each.name],
                score=each.score,
                scored_on=each.scored_on,
                prompt_tokens=round(each.tokens, 1),
            )
            for each in standings
        ]
