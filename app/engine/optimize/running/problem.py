"""Puts a job's search to its strategy, which speaks of positions and not of row numbers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.engine.optimize.running.data import JobData
from app.selection import registry
from app.selection.bandit import State
from app.selection.strategy import Problem, Strategy
from casebook.prompting.expected import gold
from casebook.prompting.pool import Pool
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Vectors


@dataclass(frozen=True)
class _ByPosition:
    """A pool's embeddings, without a copy of them all."""

    pool: Pool

    def __len__(self) -> int:
        return len(self.pool.numbers)

    def __getitem__(self, positions: Any) -> Vectors:
        found: Vectors = self.pool.vectors[self.pool.numbers[positions]]
        return found


def search_pool(data: JobData) -> Pool:
    """What subsets are drawn from: none of the rows that they are scored on."""
    validation = data.plan.validation
    pool = data.pool.without(validation.withheld(validation.search_rows))
    # A row that the caller named stays in its subset even if its working was not kept.
    named = np.fromiter(data.spec.search.named_rows, np.intp)
    return replace(pool, numbers=np.union1d(pool.numbers, named))


def strategy_for(data: JobData, pool: Pool, budget: int, state: State | None) -> Strategy:
    """Starts the job's strategy on its `search_pool`, or restores it from a checkpoint."""
    search, task, rows = data.spec.search, data.spec.task, data.plan.validation.search_rows
    in_pool = {
        "candidates": search.candidates and [list(pool.positions(s)) for s in search.candidates],
        "current": search.current_rows and list(pool.positions(search.current_rows)),
    }
    problem = Problem(
        pool_vectors=_ByPosition(pool),
        row_vectors=data.validation.vectors[rows],
        pool_labels=_label_numbers(task, (pool.rows[row] for row in pool.numbers.tolist())),
        row_labels=_label_numbers(task, (data.validation.rows[row] for row in rows)),
        search=search.model_copy(update=in_pool),
        budget=budget,
        concurrency=data.concurrency,
    )
    return registry.restore(problem, state) if state else registry.start(problem)


def _label_numbers(task: Task, rows: Iterable[Row]) -> NDArray[np.int64] | None:
    if not task.labels:
        return None
    numbers = {label: number for number, label in enumerate(task.labels)}
    # Answers that the caller's labels leave out share one more number.
    return np.array([numbers.get(gold(task, row), len(numbers)) for row in rows], dtype=np.int64)
