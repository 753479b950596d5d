"""What a job works on, loaded from the store, and the search problem that follows from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app.selection.strategy import Problem
from app.store import datasets, embeddings, pools
from app.store.database import Database
from casebook.prompting.compose import Composer, Query
from casebook.prompting.expected import gold
from casebook.prompting.pool import Pool
from casebook.schemas.job import Job
from casebook.schemas.plan import Plan, Split
from casebook.schemas.recipe import Recipe
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Vectors

SPLITS: tuple[Split, ...] = ("validation", "holdout")
_ROWS_MEASURED = 24


@dataclass(frozen=True)
class _ByPosition:
    """A pool's embeddings, without a copy of them all."""

    pool: Pool

    def __len__(self) -> int:
        return len(self.pool.numbers)

    def __getitem__(self, positions: Any) -> Vectors:
        found: Vectors = self.pool.vectors[self.pool.numbers[positions]]
        return found


@dataclass(frozen=True)
class JobData:
    job: Job
    plan: Plan
    pool: Pool
    """As it is served."""
    rows: dict[Split, Sequence[Row]]
    """The whole dataset behind each split, by row number."""
    vectors: dict[Split, Vectors]

    @classmethod
    def load(cls, db: Database, job: Job, plan: Plan, ranked: bool = False) -> Self:
        """`ranked` asks for the pool's ranker too, which is fitted if it is not stored."""
        sources = {split: plan.dataset_of(split) for split in SPLITS}
        return cls(
            job,
            plan,
            pools.load(db, job, plan, ranked),
            {split: datasets.all_rows(db, source) for split, source in sources.items()},
            {
                split: embeddings.all_vectors(db, pools.embedding_of(job, plan, source))
                for split, source in sources.items()
            },
        )

    @property
    def task(self) -> Task:
        return self.job.spec.task

    @property
    def concurrency(self) -> int:
        """In pairs. A pair is several calls when replies are voted over."""
        return -(-self.job.spec.llm.concurrency // self.task.samples)

    @cached_property
    def search_pool(self) -> Pool:
        """What subsets are drawn from: none of the rows that they are scored on."""
        pool = self.pool.without(self.plan.search_rows if self.plan.cross_fitted else ())
        # A row that the caller named stays in its subset even if its working was not kept.
        named = np.fromiter(self.job.spec.search.named_rows, np.intp)
        return replace(pool, numbers=np.union1d(pool.numbers, named))

    def query(self, split: Split, row: int) -> Query:
        return Query(self.rows[split][row], self.vectors[split][row], row)

    def composer(self, split: Split, row: int) -> Composer:
        spec = self.job.spec
        llm = spec.target if split == "holdout" else spec.llm
        return Composer(self.pool, self.query(split, row), llm)

    def mean_tokens(self, recipes: Sequence[Recipe]) -> list[float]:
        """An estimate of each one's prompts' length, from a few validation rows."""
        composers = (self.composer("validation", j) for j in self.plan.race_rows[:_ROWS_MEASURED])
        by_row = [[each.compose(recipe).prompt.tokens for recipe in recipes] for each in composers]
        return list(map(fmean, zip(*by_row, strict=True)))

    def problem(self, budget: int) -> Problem:
        search, pool = self.job.spec.search, self.search_pool
        positions = pool.positions
        in_pool = {
            "candidates": search.candidates and [list(positions(s)) for s in search.candidates],
            "current": search.current_rows and list(positions(search.current_rows)),
        }
        searched = [self.rows["validation"][row] for row in self.plan.search_rows]
        return Problem(
            pool_vectors=_ByPosition(pool),
            row_vectors=self.vectors["validation"][self.plan.search_rows],
            pool_labels=self._label_numbers(pool.rows[row] for row in pool.numbers.tolist()),
            row_labels=self._label_numbers(searched),
            search=search.model_copy(update=in_pool),
            budget=budget,
            concurrency=self.concurrency,
        )

    def _label_numbers(self, rows: Iterable[Row]) -> NDArray[np.int64] | None:
        if not self.task.labels:
            return None
        numbers = {label: number for number, label in enumerate(self.task.labels)}
        # Answers that the caller's labels leave out share one more number.
        found = [numbers.get(gold(self.task, row), len(numbers)) for row in rows]
        return np.array(found, dtype=np.int64)
