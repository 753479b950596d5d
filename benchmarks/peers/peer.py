"""Turns a method that is written as a plain loop into an ask/tell search."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from app.selection.bandit import Outcome, Pull
from app.selection.ridge import Array
from app.selection.space import Space
from app.selection.strategy import Problem, Ranked, StopReason
from casebook.schemas.values import Subset

LISTED_ARMS = 100
"""For methods that need a list of arms, where the problem gives no candidates."""

Script = Iterator[list[Pull]]


class Peer(ABC):
    """`script` yields batches of pulls, and finds their scores in `self.scores` when it resumes.

    It has the searching half of `Strategy`. Peers never run in a job, so they save no state.
    """

    def __init__(self, problem: Problem, rows: int = 20) -> None:
        search = problem.search
        self.problem = problem
        self.rows = min(rows, len(problem.row_vectors))
        """The validation rows that an arm is scored on."""
        self.rng = np.random.default_rng(search.seed)
        self.space = Space(len(problem.pool_vectors), search.shots, search.candidates, search.seed)
        self.scores: dict[Subset, dict[int, float | None]] = {}
        self.pending: list[Pull] = []
        self.round = 0
        self.spent = 0
        self.gap: float | None = None
        self.stop_reason: StopReason | None = None
        self.ends_on: StopReason = "budget"
        self._unusable: set[Subset] = set()
        self._queue: deque[Pull] = deque()
        self._script = self.script()
        self._advance()

    @abstractmethod
    def script(self) -> Script: ...

    def preference(self, subset: Subset) -> tuple[float, ...]:
        """The higher, the earlier in the ranking."""
        return len(self.scores[subset]), self.mean(subset)

    def ask(self, allowance: int) -> Pull | None:
        if not self._queue or self.spent >= allowance:
            if not self.pending:
                self.stop_reason = "budget" if self._queue else self.ends_on
            return None
        planned = self._queue.popleft()
        pull = Pull(planned.arm, planned.rows[: allowance - self.spent])
        self.spent += len(pull.rows)
        self.pending.append(pull)
        return pull

    def tell(self, outcome: Outcome) -> None:
        pull = self.pending.pop(0)
        self.scores.setdefault(pull.arm, {}).update(zip(pull.rows, outcome.scores, strict=True))
        if not outcome.usable:
            self._unusable.add(pull.arm)
        self.round += 1
        self._advance()

    def ranking(self) -> list[Ranked]:
        scored = [subset for subset in self.scores if self.observed(subset)]
        best = sorted(scored, key=self.preference, reverse=True)[: self.problem.search.top_m]
        return [Ranked(s, self.mean(s), len(self.observed(s))) for s in best]

    def _advance(self) -> None:
        """Run the script up to its next trials that have not been paid for."""
        while not self._queue and not self.pending:
            if (batch := next(self._script, None)) is None:
                return
            unseen: dict[Subset, dict[int, None]] = {}
            for pull in batch:
                seen = self.scores.get(pull.arm, ())
                for row in pull.rows:
                    if row not in seen and pull.arm not in self._unusable:
                        unseen.setdefault(pull.arm, {})[row] = None
            self._queue.extend(Pull(subset, tuple(rows)) for subset, rows in unseen.items())

    @property
    def left(self) -> int:
        return self.problem.budget - self.spent

    def draw(self, count: int) -> list[Subset]:
        return [self.space.draw() for _ in range(min(count, self.space.left))]

    def listed_arms(self) -> list[Subset]:
        return self.draw(len(self.problem.search.candidates or ()) or LISTED_ARMS)

    def pulls(self, subsets: Iterable[Subset], rows: int | None = None) -> list[Pull]:
        return [Pull(subset, tuple(range(rows or self.rows))) for subset in subsets]

    def observed(self, subset: Subset) -> dict[int, float]:
        """Its scores by row, without the calls that failed."""
        scores = {} if subset in self._unusable else self.scores.get(subset, {})
        return {row: score for row, score in scores.items() if score is not None}

    def mean(self, subset: Subset) -> float:
        scores = self.observed(subset)
        return sum(scores.values()) / max(len(scores), 1)

    def features(self, arms: list[Subset], rows: Iterable[int] | None = None) -> Array:
        """x_a(i): exemplar i's mean similarity to the rows if it is in arm a, else 0."""
        used = sorted({exemplar for arm in arms for exemplar in arm})
        members = np.zeros((len(arms), len(used)))
        for a, arm in enumerate(arms):
            members[a, np.searchsorted(used, arm)] = 1
        centre = self.problem.row_vectors[list(rows or range(self.rows))].mean(axis=0)
        return members * (self.problem.pool_vectors[used] @ centre)
