"""Chooses the prompt that a cascade asks with, and pays for the replies that it is fitted on.

The choice is a second race, on the rows that the classifier is unsure of, by the joined score.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from math import ceil

from app.cascade.cases import Said
from app.engine.optimize.running.baselines import baselines_of
from app.engine.optimize.running.checkpoint import SavedCascade, load_race
from app.engine.optimize.running.data import OptimizeRun
from app.engine.optimize.running.driver import Driver
from app.engine.optimize.running.fit import Fitted
from app.engine.optimize.running.recipe_arms import RecipeArms
from app.engine.optimize.running.replies import Replies
from app.evaluation.averages import as_score
from app.selection import race_priors
from app.selection.race import Race, RecipePrior, Standing
from app.store.calls import CallResult
from casebook.answering.joining import joined
from casebook.prompting.recipe import Recipe
from casebook.schemas.cascade import Join
from casebook.schemas.recipe import RankedRecipe

_WORTH_A_RACE = 48
"""With fewer trials, the prompt that has the most replies is asked with."""
_ENOUGH_REPLIES = 48
_HOLDOUT_MARGIN = 0.15
"""Of its rows. It may have more unsure ones than the validation rows do."""
_MOST_ROWS_ASKED = 400
"""More replies hardly change a join's three weights, or its threshold."""


class CascadeRace:
    def __init__(
        self,
        run: OptimizeRun,
        fitted: Fitted,
        driver: Driver,
        replies: Replies,
        ranked: Sequence[RankedRecipe],
    ) -> None:
        """Reads the checkpoint, so make it off the event loop."""
        self._run, self._fitted, self._driver, self._replies = run, fitted, driver, replies
        self._stage = replies.stage
        self._checkpoint = load_race(run.db, run.job.id)
        self._ranked = {each.id: each for each in ranked}
        self._winner = run.plan.pool.recipe(ranked[0])
        self._recipes = {each.name: each for each in self._entrants()}
        self._tokens = self._lengths()
        self._opinions = dict(zip(replies.rows, replies.cases.opinions, strict=True))
        self._expected = dict(zip(replies.rows, replies.cases.expected, strict=True))
        self._rows = [replies.rows[at] for at in replies.cases.unsure()]
        self._worth_asking = replies.cases.worth_asking(run.spec.search.max_loss)
        self._saved: SavedCascade
        self._race: Race

    async def choose(self) -> Recipe:
        self._saved = self._checkpoint.cascade or self._shared_out()
        self._race = self._new_race()
        if not self._saved.allowance:
            return self._recipes.get(self._checkpoint.asked_with or "", self._winner)
        saved, run = self._saved, self._run
        arms = RecipeArms(
            run,
            self._fitted,
            self._stage,
            self._recipes,
            self._tokens,
            self._rows,
            self._joined_score,
            self._store,
        )
        spare = partial(self._spare, saved.race_trials)
        await self._driver.drive_while_spare(
            self._race, arms, self._stage, saved.allowance, self._keep_allowance, spare
        )
        names = [each.name for each in self._race.standings() if each.scored_on and each.can_win]
        # Twice the examples cost twice as much, so a tie does not go to them.
        is_longest = len(names) > 1 and names[0] == race_priors.MORE_NEIGHBOURS.name
        if is_longest and not self._race.has_beaten(names[0], names[1]):
            del names[0]
        return self._recipes[names[0]] if names else self._winner

    async def ask(self, recipe: Recipe) -> Said:
        """Pays for the recipe's replies on the rows that could change the cascade."""
        replies, trials = self._replies, self._run.trials
        positions = self._worth_asking[:_MOST_ROWS_ASKED]
        prompts = await asyncio.to_thread(replies.prompts, [recipe], positions)
        wanted = list(prompts[recipe.name].items())
        if self._saved.rows_to_ask is None:
            unpaid = [n for n, (_, e) in enumerate(wanted) if not trials.is_paid(self._stage, e)]
            beyond = unpaid[self._affordable(recipe) :]
            self._saved = self._saved.replace(rows_to_ask=beyond[0] if beyond else len(wanted))
            self._checkpoint = self._checkpoint.replace(asked_with=recipe.name)
            await self._store()
        await replies.ask(dict(wanted[: self._saved.rows_to_ask]))
        return (await replies.stored([recipe]))[recipe.name]

    def ranking(self) -> list[RankedRecipe]:
        """The job's recipes in their own order, with their joined scores."""
        ranked = dict(self._ranked)
        for each in self._race.standings():
            if each.scored_on or each.name == self._checkpoint.asked_with:
                ranked[each.name] = self._with_joined_score(each)
        return list(ranked.values())

    def _with_joined_score(self, standing: Standing) -> RankedRecipe:
        new = self._recipes[standing.name].ranked(prompt_tokens=round(standing.tokens, 1))
        entry = self._ranked.get(standing.name, new)
        score = standing.score and as_score(standing.score)
        return entry.replace(joined_score=score, joined_on=standing.scored_on)

    def _entrants(self) -> list[Recipe]:
        plan, more = self._run.plan, race_priors.MORE_NEIGHBOURS
        scores = {plan.pool.recipe(each): each.score for each in self._ranked.values()}
        recipes = race_priors.asking_recipes(scores, plan.pool.shots)
        recipes += [each for each in scores if each.name == self._checkpoint.asked_with]
        return recipes if plan.race.shots_given else [*recipes, more]

    def _lengths(self) -> dict[str, float]:
        recipes = list(self._recipes.values())
        lengths = self._fitted.data.mean_tokens(recipes)
        return dict(zip(self._recipes, lengths, strict=True))

    def _shared_out(self) -> SavedCascade:
        """Half of the trials go to the race, once a prompt's calls on the holdout are set aside."""
        trials = self._run.ledger.spare_trials(self._stage)
        if self._stage == "cascade":
            trials = min(trials, self._run.plan.shares.cascade_trials)
        free = trials - self._for_holdout(race_priors.MORE_NEIGHBOURS)
        racing = free // 2 if free >= _WORTH_A_RACE else 0
        return SavedCascade(
            paid_before=self._paid(), trials=trials, race_trials=racing, allowance=racing
        )

    def _affordable(self, recipe: Recipe) -> int:
        """How many more rows the recipe may be asked about.

        Once it has enough replies, a longer prompt counts for more than one trial.
        """
        standings = {each.name: each for each in self._race.standings()}
        spare, kept = self._spare(self._saved.trials), self._for_holdout(recipe)
        longer = sum(e.scored_on * (self._length(name) - 1) for name, e in standings.items())
        by_length = int((spare - longer) / self._length(recipe.name)) - kept
        lacking = _ENOUGH_REPLIES - standings[recipe.name].scored_on
        return max(min(max(by_length, lacking), spare - kept), 0)

    def _for_holdout(self, recipe: Recipe) -> int:
        """The trials to keep for it. The holdout's own pay for one prompt beside the baselines."""
        others = {recipe, self._winner} - {*baselines_of(self._run.spec.search).values()}
        share = min(len(self._worth_asking) / len(self._replies.rows) + _HOLDOUT_MARGIN, 1)
        return ceil(share * len(self._run.plan.holdout.rows)) if len(others) > 1 else 0

    def _length(self, name: str) -> float:
        """Of a recipe's prompts, over the length that the budget was planned for. At least 1."""
        planned = self._run.plan.rates.trial
        return max(self._tokens[name] * planned.calls / planned.prompt_tokens, 1)

    def _spare(self, trials: int) -> int:
        """How many of so many trials are still unspent, and can be paid for."""
        spent = self._paid() - self._saved.paid_before
        return min(trials - spent, self._run.ledger.spare_trials(self._stage))

    def _paid(self) -> int:
        return len(self._run.trials.results_of(self._stage)) // self._run.spec.task.samples

    def _new_race(self) -> Race:
        data, checkpoint = self._fitted.data, self._checkpoint
        unsearched = len({*self._rows} & {*data.plan.validation.unsearched_rows})
        priors = [
            RecipePrior(
                name,
                race_priors.asking_effects_of(recipe, checkpoint.search_gain),
                tokens=(checkpoint.token_scale or 1) * self._tokens[name],
                rows=unsearched if recipe.picker.needs_search else len(self._rows),
            )
            for name, recipe in self._recipes.items()
        ]
        most_tokens = data.spec.search.max_prompt_tokens
        return Race(priors, data.concurrency, most_tokens, state=self._saved.race)

    def _joined_score(self, row: int, result: CallResult | None) -> float | None:
        """Under the join's prior weights, which favour no recipe."""
        if result and not result.fault:
            both = joined(Join(), self._opinions[row], self._replies.label_in(result))
            result = result._replace(score=float(both.label == self._expected[row]))
        return self._fitted.data.weighted_score(row, result)

    async def _keep_allowance(self, allowance: int) -> None:
        self._saved = self._saved.replace(allowance=allowance)
        await self._store()

    async def _store(self) -> None:
        self._saved = self._saved.replace(race=self._race.dump())
        ledger, state = self._run.ledger, self._checkpoint.replace(cascade=self._saved).model_dump()
        await ledger.write(ledger.lease.checkpoint_race, state, self._driver.progress)
