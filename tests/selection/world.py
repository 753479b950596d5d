"""A simulated model whose subsets have a known quality, and a driver that runs a search on it."""

import json
import zlib
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from app.selection.bandit import Outcome
from app.selection.strategy import Problem
from casebook.schemas.spec import SearchSpec


def make_problem(*, pool=40, rows=30, labels=3, budget=200, concurrency=8, **search):
    """`labels=None` is a task whose answers are not labels."""
    rng = np.random.default_rng(0)
    classes = np.concatenate([np.arange(pool), np.arange(rows)]) % (labels or 4)
    vectors = 1 + rng.normal(size=(labels or 4, 16))[classes] + rng.normal(size=(pool + rows, 16))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    return Problem(
        vectors[:pool],
        vectors[pool:],
        classes[:pool] if labels else None,
        classes[pool:] if labels else None,
        SearchSpec(**search),
        budget,
        concurrency,
    )


def chance(*key):
    """A number from 0 to 1 that depends on the key alone."""
    return _first_draw(zlib.crc32(repr(key).encode()))


@cache
def _first_draw(seed):
    return np.random.default_rng(seed).random()


def quality(subset):
    """Each exemplar whose number divides by 4 helps."""
    return 0.1 + 0.85 * (sum(exemplar % 4 == 0 for exemplar in subset) / len(subset))


@dataclass
class World:
    problem: Problem
    failures: float = 0.0
    """The share of calls that fail."""
    too_long: frozenset = frozenset()
    """Subsets with one of these exemplars do not fit the context."""
    fractional: bool = False
    quality: object = quality
    pulls: list = field(default_factory=list)
    most_pending: int = 0
    """In calls."""

    def score(self, subset, row):
        if self.failures and chance("fails", subset, row) < self.failures:
            return None
        luck, level = chance(subset, row), self.quality(subset)
        return float(0.8 * level + 0.2 * luck if self.fractional else luck < level)

    def outcome(self, pull):
        if self.too_long & set(pull.arm):
            return Outcome((None,) * len(pull.rows), (None,) * len(pull.rows), usable=False)
        scores = tuple(self.score(pull.arm, row) for row in pull.rows)
        return Outcome(scores, tuple(map(self.answer, pull.rows, scores)))

    def answer(self, row, score):
        labels = self.problem.row_labels
        if labels is None or score is None:
            return None
        if score > 0.5:
            return int(labels[row])
        return 0 if labels[row] else None

    @property
    def trials(self):
        return {(pull.arm, row) for pull in self.pulls for row in pull.rows}

    def run(self, strategy, allowance=None, between=lambda strategy: strategy, rounds=None):
        """Drive to the end, or for `rounds`. `between` may swap the strategy at every step."""
        allowance = self.problem.budget if allowance is None else allowance
        while strategy.round != rounds:
            while (pull := strategy.ask(allowance)) is not None:
                self.pulls.append(pull)
                strategy = between(strategy)
            if not strategy.pending:
                break
            calls = sum(len(pull.rows) for pull in strategy.pending)
            self.most_pending = max(self.most_pending, calls)
            strategy.tell(self.outcome(strategy.pending[0]))
            strategy = between(strategy)
        return strategy


def as_stored(state):
    """The state as a database would give it back: JSON, with its keys in another order."""
    return json.loads(json.dumps(state, allow_nan=False, sort_keys=True))
