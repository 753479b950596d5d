"""What a job works on, loaded from the store, and the search problem that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.domain.job import Job
from app.domain.plan import Plan, Split
from app.domain.result import Routing
from app.domain.task import Task
from app.domain.values import Row, Subset, Vectors
from app.prompting.answers import gold
from app.prompting.compose import Composed, Query
from app.prompting.pool import Pool, surplus
from app.prompting.render import renderer
from app.selection.strategy import Problem
from app.store import datasets, embeddings, pools
from app.store.database import Database

SPLITS: tuple[Split, ...] = ("validation", "holdout")


@dataclass(frozen=True)
class JobData:
    job: Job
    plan: Plan
    pool: Pool
    rows: dict[Split, Sequence[Row]]
    """The whole dataset behind each split, by row number."""
    vectors: dict[Split, Vectors]

    @classmethod
    def load(cls, db: Database, job: Job, plan: Plan) -> Self:
        sources = {split: plan.dataset_of(split) for split in SPLITS}
        return cls(
            job,
            plan,
            pools.load(db, job, plan),
            {split: datasets.all_rows(db, source) for split, source in sources.items()},
            {
                split: embeddings.all_vectors(db, pools.embedding_of(job, plan, source))
                for split, source in sources.items()
            },
        )

    @property
    def task(self) -> Task:
        return self.job.spec.task

    def problem(self, budget: int) -> Problem:
        search, positions = self.job.spec.search, self.pool.positions
        in_pool = {
            "candidates": search.candidates and [list(positions(s)) for s in search.candidates],
            "current": search.current and list(positions(search.current)),
        }
        searched = [self.rows["validation"][row] for row in self.plan.search_rows]
        return Problem(
            pool_vectors=self.pool.vectors,
            row_vectors=self.vectors["validation"][self.plan.search_rows],
            pool_labels=self._label_numbers(self.pool.exemplars(self.pool.numbers.tolist())),
            row_labels=self._label_numbers(searched),
            search=search.model_copy(update=in_pool),
            budget=budget,
            # A pair is several calls when replies are voted over.
            concurrency=-(-self.job.spec.llm.concurrency // self.task.samples),
        )

    def asked(self, split: Split, subset: Subset, row: int) -> Composed:
        query = Query(self.rows[split][row], self.vectors[split][row], row)
        return Composed(subset, query, renderer(self.task, self.pool.exemplars(subset)))

    def routed(
        self, routing: Routing, ranked: Sequence[Sequence[int]], split: Split, row: int
    ) -> Subset:
        """The exemplars that this row would be served."""
        shots = self.job.spec.search.shots
        subset = self.pool.route(routing, ranked, self.vectors[split][row], shots)
        return self.fitted(subset, split, row)

    def fitted(self, subset: Subset, split: Split, row: int) -> Subset:
        llm = self.job.spec.llm if split == "validation" else self.job.spec.target
        return subset[surplus(self.task, llm, self.pool.exemplars(subset), self.rows[split][row]) :]

    def _label_numbers(self, rows: Sequence[Row]) -> NDArray[np.int64] | None:
        if not self.task.labels:
            return None
        numbers = {label: number for number, label in enumerate(self.task.labels)}
        # Answers that the caller's labels leave out share one more number.
        found = [numbers.get(gold(self.task, row), len(numbers)) for row in rows]
        return np.array(found, dtype=np.int64)
