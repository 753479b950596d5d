"""What the pulls of a race among recipes mean for a job."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from app.engine.calling.trials import UNPAID
from app.engine.optimize.running.data import OptimizeRun
from app.engine.optimize.running.driver import Started
from app.engine.optimize.running.fit import Fitted
from app.planning.budget import Stage
from app.selection.bandit import Outcome, Pull
from app.store.calls import CallResult
from casebook.prompting.recipe import Recipe
from casebook.schemas.result import Mistake


@dataclass(frozen=True)
class RecipeArms:
    run: OptimizeRun
    fitted: Fitted
    stage: Stage
    recipes: Mapping[str, Recipe]
    tokens: Mapping[str, float]
    """The estimated length of each one's prompts."""
    rows: Sequence[int]
    """The validation rows, in the race's order."""
    score: Callable[[int, CallResult | None], float | None]
    """What the race is told of a row's trial."""
    store: Callable[[], Awaitable[None]]

    async def start(self, pull: Pull[str]) -> Started:
        started = Started()
        for at in pull.rows:
            asked = self.fitted.asked(self.recipes[pull.arm], self.rows[at], self.stage)
            started.append(self.run.trials.start(self.stage, asked) if asked else None)
            await asyncio.sleep(0)
        return started

    def outcome(self, pull: Pull[str], results: Sequence[CallResult | None]) -> Outcome:
        rows, usual = [self.rows[at] for at in pull.rows], round(self.tokens[pull.arm])
        by_row = zip(pull.rows, results, strict=True)
        paid = {row: each for row, each in by_row if each and each != UNPAID}
        return Outcome(
            scores=tuple(map(self.score, rows, results)),
            failed=tuple(row for row, each in paid.items() if each.score is None),
            # A call that failed has no count of tokens.
            tokens=sum(e.prompt_tokens or usual for e in paid.values() if e.score is not None),
        )

    async def mistakes(self, name: str, positions: Sequence[int]) -> list[Mistake]:
        """Which of these rows a recipe got wrong, from the replies that are paid for."""
        trials, recipe, stage = self.run.trials, self.recipes[name], self.stage
        prompts = (self.fitted.asked(recipe, self.rows[at], stage) for at in positions)
        composed = await asyncio.to_thread(list, prompts)
        asked = [each for each in composed if each and trials.is_paid(stage, each)]
        results = await self.run.wait_for([trials.start(stage, each) for each in asked])
        return [
            Mistake(row=each.query.number, subset=list(each.rows))
            for each, result in zip(asked, results, strict=True)
            if result.score != 1
        ]

    async def checkpoint(self, pull: Pull[str], outcome: Outcome) -> None:
        await self.store()
