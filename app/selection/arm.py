"""What a search knows about its subsets: one by one, and as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from app.selection.ridge import Array
from app.selection.strategy import Ranked
from casebook.schemas.values import Subset


@dataclass(eq=False)
class Arm:
    """A subset and its scores so far.

    Every arm takes the validation rows in the same order, so a count says which it has seen.
    """

    subset: Subset
    asked: int = 0
    """Rows asked for, pending ones included."""
    scores: list[float | None] = field(default_factory=list)
    answers: list[int | None] = field(default_factory=list)
    usable: bool = True

    @property
    def scored_on(self) -> int:
        return len(self.scores) - self.scores.count(None)

    @property
    def total(self) -> float:
        return sum(filter(None, self.scores))

    @property
    def mean(self) -> float:
        return self.total / max(self.scored_on, 1)

    def ranked(self) -> Ranked:
        return Ranked(self.subset, self.mean, self.scored_on)


class Observations:
    """One entry for each call that did not fail, on the first `depth` rows."""

    def __init__(self, arms: Sequence[Arm], depth: int) -> None:
        told = np.array([len(arm.scores) for arm in arms], dtype=np.int64).clip(max=depth)
        self.seen: Array = (np.arange(told.max(initial=0)) < told[:, None]).astype(np.float64)
        arm, row = np.nonzero(self.seen)
        # None becomes NaN here, and is gone again three lines on.
        scores = np.array([*chain.from_iterable(a.scores[:depth] for a in arms)], dtype=float)
        answers = np.array([*chain.from_iterable(a.answers[:depth] for a in arms)], dtype=float)
        scored = ~np.isnan(scores)
        self.seen[arm, row] = scored
        self.arm, self.row, self.score = arm[scored], row[scored], scores[scored]
        self.answer = np.where(np.isnan(answers), -1, answers)[scored].astype(np.int64)
        """-1 where the reply held no label."""
