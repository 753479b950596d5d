"""What an optimization works on, loaded from the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Self

from app.engine.stages.job_run import JobRun
from app.evaluation.averages import row_weights, weighted
from app.planning.plan import OptimizePlan
from app.pools.loading import EmbeddedRows, load_pool, load_rows
from app.store.calls import CallResult
from app.store.database import Database
from casebook.prompting.compose import Composer
from casebook.prompting.expected import gold
from casebook.prompting.pool import Pool
from casebook.prompting.recipe import Recipe
from casebook.schemas.job import Job, OptimizeSpec

OptimizeRun = JobRun[OptimizeSpec, OptimizePlan]

_ROWS_MEASURED = 24


@dataclass(frozen=True)
class JobData:
    spec: OptimizeSpec
    plan: OptimizePlan
    pool: Pool
    """As it is scored: without the rows that join it once the job succeeds."""
    validation: EmbeddedRows
    holdout: EmbeddedRows

    @classmethod
    def load(cls, db: Database, job: Job, spec: OptimizeSpec, plan: OptimizePlan) -> Self:
        return cls(
            spec,
            plan,
            load_pool(db, job, plan.pool),
            load_rows(db, spec.task, plan.pool, plan.validation.dataset),
            load_rows(db, spec.task, plan.pool, plan.holdout.dataset),
        )

    @property
    def has_raced(self) -> bool:
        """Whether recipes are scored on the validation rows, by this job or one it continues."""
        has_rivals = len(self.plan.race.generators) > 1
        return self.plan.shares.race_trials > 0 or (has_rivals and bool(self.spec.continue_from))

    @property
    def concurrency(self) -> int:
        """How many trials run at once. A trial is several calls when replies are voted over."""
        return -(-self.spec.llm.concurrency // self.spec.task.samples)

    @cached_property
    def _weights(self) -> dict[int, float]:
        """Each validation row's weight.

        Each part is weighed alone, as a recipe may meet only one.
        """
        task, plan, weights = self.spec.task, self.plan.validation, dict[int, float]()
        for rows in (plan.search_rows, plan.unsearched_rows):
            expected = [gold(task, self.validation.rows[row]) for row in rows]
            weights.update(zip(rows, row_weights(expected, task.average), strict=True))
        return weights

    def weighted_score(self, row: int, result: CallResult | None) -> float | None:
        """A trial's score as a bandit is told it, so that it seeks the task's own average."""
        if result is None or result.score is None:
            return None
        return weighted(result.score, self._weights[row])

    def mean_tokens(self, recipes: Sequence[Recipe]) -> list[float]:
        """An estimate of each one's prompts' length, from a few validation rows."""
        queries = map(self.validation.query, self.plan.validation.race_rows[:_ROWS_MEASURED])
        composers = (Composer(self.pool, query, self.spec.llm) for query in queries)
        by_row = [[each.compose(recipe).prompt.tokens for recipe in recipes] for each in composers]
        return list(map(fmean, zip(*by_row, strict=True)))
