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

Suspects = dict[int, str]
"""Doubtful rows by number, the most doubtful first, each with the label that is suggested."""

_one_at_a_time = threading.Lock()
"""A large fit takes hundreds of megabytes."""


class Fitting(ExitStack):
    """Fits a pool's rankers. They share one regression, made only if one of them is not stored."""

    def __init__(self, db: Database, job_id: str, pool: Pool) -> None:
        super().__init__()
        self._db, self._job_id, self._pool = db, job_id, pool
        self._regression: Regression | None = None
        self._is_tuned = bool(pool.task.labels)

    def ranked(self, fold: int = rankers.WHOLE_POOL, without: Collection[int] = ()) -> Pool:
        """The pool without the fold's rows, with its ranker."""
        positions = np.flatnonzero(np.isin(self._pool.numbers, list(without))).tolist()

        def fit() -> Ranker:
            return self._calibrated(self._fitted().ranker(positions))

        ranker = rankers.load_or_fit(self._db, self._job_id, fold, fit)
        if ranker.has_labels and not ranker.calibration:
            # An earlier release stored it. Its calibration must come from a fit like its own.
            self._is_tuned = False
            ranker = self._calibrated(ranker)
            rankers.replace(self._db, self._job_id, fold, ranker)
        return replace(self._pool.without(without), ranker=ranker)

    def suspect_rows(self) -> Suspects:
        # A teacher has already left out the rows that it disagrees with.
        if not self._pool.task.labels or self._pool.task.rationales:
            return {}
        from app.retrieval.suspects import find_suspects

        pool, found = self._pool, find_suspects(self._fitted())
        examples = pool.exemplars(pool.row_numbers(list(found.values())))
        labels = [gold(pool.task, row) for row in examples]
        return dict(zip(pool.row_numbers(list(found)), labels, strict=True))

    def _calibrated(self, ranker: Ranker) -> Ranker:
        return replace(ranker, calibration=self._calibration) if ranker.has_labels else ranker

    @cached_property
    def _calibration(self) -> Calibration:
        from app.retrieval.calibrate import calibrate

        return calibrate(self._fitted(), self._groups)

    @cached_property
    def _groups(self) -> list[int]:
        """By position."""
        rows = Mapped(self._pool.rows.__getitem__, self._pool.numbers.tolist())
        [groups] = find_groups(self._pool.task, [Part(rows, range(len(rows)))])
        return list(groups.values())

    def _fitted(self) -> "Regression":
        # SciPy takes half a second to import, which most commands would pay for nothing.
        from app.retrieval.fit import USUAL, Regression
        from app.retrieval.tuning import tune

        if self._regression is None:
            self.close()  # an earlier attempt may have failed while it held the lock
            self.enter_context(_one_at_a_time)
            self.callback(setattr, self, "_regression", None)
            pool, task = self._pool, self._pool.task
            rows = map(pool.rows.__getitem__, pool.numbers.tolist())
            texts = ((pool.search_text(row), gold(task, row)) for row in rows)
            inputs, answers = zip(*texts, strict=True)
            data, most_tokens = (
                (inputs, answers, pool.vectors, pool.numbers),
                pool.reader.most_tokens,
            )
            tuning = tune(*data, self._groups, most_tokens) if self._is_tuned else USUAL
            self._regression = Regression(*data, bool(task.labels), most_tokens, tuning)
        return self._regression
