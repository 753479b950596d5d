"""The labels that the model has said on rows that the classifier has an opinion of."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from app.cascade.cases import Cases, Said
from app.engine.optimize.running.data import OptimizeRun
from app.planning.budget import Stage
from app.store.calls import CallResult
from casebook.prompting.compose import Composed, Composer
from casebook.prompting.expected import gold
from casebook.prompting.recipe import Recipe


@dataclass(frozen=True)
class Replies:
    run: OptimizeRun
    stage: Stage
    """It calls the model that will serve."""
    rows: Sequence[int]
    composer: Callable[[int], Composer]
    """For a row, with a pool that does not hold it."""
    may_ask: Callable[[Recipe, Composed], bool]
    cases: Cases

    @classmethod
    async def on(
        cls,
        run: OptimizeRun,
        stage: Stage,
        rows: Sequence[int],
        composer: Callable[[int], Composer],
        may_ask: Callable[[Recipe, Composed], bool] = lambda recipe, asked: True,
    ) -> Self:
        def cases() -> Cases:
            task = run.spec.task
            found = [(each.opinion, gold(task, each.query.row)) for each in map(composer, rows)]
            return Cases([each for each, _ in found], [label for _, label in found], task.average)

        return cls(run, stage, rows, composer, may_ask, await asyncio.to_thread(cases))

    async def stored(self, recipes: Sequence[Recipe]) -> dict[str, Said]:
        """By recipe, what it said in the replies that are paid for."""
        called = {key.row for key in self.run.trials.results_of(self.stage)}
        positions = [at for at, row in enumerate(self.rows) if row in called]
        prompts = await asyncio.to_thread(self.prompts, recipes, positions)
        is_paid = partial(self.run.trials.is_paid, self.stage)
        return {
            name: await self.ask({at: each for at, each in asked.items() if is_paid(each)})
            for name, asked in prompts.items()
        }

    async def ask(self, prompts: dict[int, Composed]) -> Said:
        """Pays for the replies that are not stored. A call that failed says nothing."""
        started = [self.run.trials.start(self.stage, each) for each in prompts.values()]
        results = zip(prompts, await self.run.wait_for(started), strict=True)
        return {at: self.label_in(each) for at, each in results if not each.fault}

    def label_in(self, result: CallResult) -> str | None:
        return result.answer if result.answer in self.run.spec.task.labels else None

    def prompts(
        self, recipes: Sequence[Recipe], positions: Iterable[int]
    ) -> dict[str, dict[int, Composed]]:
        """By recipe and then by position, the prompts that may be asked."""
        prompts: dict[str, dict[int, Composed]] = {recipe.name: {} for recipe in recipes}
        for at in positions:
            composer = self.composer(self.rows[at])
            for recipe in recipes:
                if self.may_ask(recipe, asked := composer.compose(recipe)):
                    prompts[recipe.name][at] = asked
        return prompts
