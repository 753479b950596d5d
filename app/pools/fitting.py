"""What is fitted on a job's pool: its ranker, its folds' rankers and its doubtful labels."""

import threading
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from app.datasets.checks.groups import Part, find_groups
from app.rows import Mapped
from app.store import rankers
from app.store.database import Database
from casebook.prompting.expected import gold
from casebook.prompting.pool import Pool
from casebook.retrieval.calibration import Calibration
from casebook.retrieval.ranker import Ranker

if TYPE_CHECKING:
    from app.retrieval.fit import Regression

_one_at_a_time = threading.Lock()
"""A large fit takes hundreds of megabytes."""


class Fitting(ExitStack):
    """Fits a pool's rankers. They share one regression, made only if one of them is not stored."""

    def __init__(self, db: Database, job_id: str, pool: Pool) -> None:
        super().__init__()
        self._db, self._job_id, self._pool = db, job_id, pool
        self._regression: Regression | None = None

    def ranked(self, fold: int = rankers.WHOLE_POOL, without: Collection[int] = ()) -> Pool:
        """The pool without the fold's rows, with its ranker."""
        positions = np.flatnonzero(np.isin(self._pool.numbers, list(without))).tolist()

        def fit() -> Ranker:
            return self._calibrated(self._fitted().ranker(positions))

        # A ranker that an earlier release stored has no calibration.
        ranker = self._calibrated(rankers.load_or_fit(self._db, self._job_id, fold, fit))
        return replace(self._pool.without(without), ranker=ranker)

    def suspect_rows(self) -> list[int]:
        # A teacher has already left out the rows that it disagrees with.
        if not self._pool.task.labels or self._pool.task.rationales:
            return []
        from app.retrieval.suspects import find_suspects

        return list(self._pool.row_numbers(find_suspects(self._fitted())))

    def _calibrated(self, ranker: Ranker) -> Ranker:
        if ranker.calibration or not ranker.has_labels:
            return ranker
        return replace(ranker, calibration=self._calibration)

    @cached_property
    def _calibration(self) -> Calibration:
        from app.retrieval.calibrate import calibrate

        rows = Mapped(self._pool.rows.__getitem__, self._pool.numbers.tolist())
        [groups] = find_groups(self._pool.task, [Part(rows, range(len(rows)))])
        return calibrate(self._fitted(), list(groups.values()))

    def _fitted(self) -> "Regression":
        # SciPy takes half a second to import, which most commands would pay for nothing.
        from app.retrieval.fit import Regression

        if self._regression is None:
            self.close()  # an earlier attempt may have failed while it held the lock
            self.enter_context(_one_at_a_time)
            self.callback(setattr, self, "_regression", None)
            pool, task = self._pool, self._pool.task
            rows = map(pool.rows.__getitem__, pool.numbers.tolist())
            texts = ((pool.search_text(row), gold(task, row)) for row in rows)
            inputs, answers = zip(*texts, strict=True)
            labelled = bool(task.labels)
            self._regression = Regression(
                inputs, answers, pool.vectors, pool.numbers, labelled, pool.reader.most_tokens
            )
        return self._regression
