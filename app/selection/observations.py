"""The arms' scored calls, as arrays."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from app.selection.arm import Arm
from app.selection.ridge import Array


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
