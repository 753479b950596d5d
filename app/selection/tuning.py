"""The constants of `case`, by the version of its state. None depends on the task.

A search keeps the version that it began with, so never change a released one: add another.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Normal:
    mean: float
    deviation: float


ABSENT = Normal(0, 0)


@dataclass(frozen=True)
class ScorePriors:
    """One account of what makes a subset good, in units of score. A bare number is a deviation."""

    exemplar: float = 0.03
    labels: float = 0.02
    """Of the label shares and the last label, all together."""
    balance: Normal = Normal(0.01, 0.01)
    typicality: Normal = Normal(0.01, 0.01)
    mismatch: Normal = Normal(-0.55, 0.25)
    chance: Normal = Normal(0, 0.1)
    residual: float = 0.06


@dataclass(frozen=True)
class Hypothesis:
    probability: float
    """Before any call."""
    priors: ScorePriors


@dataclass(frozen=True)
class Tuning:
    scores: Mapping[str, Hypothesis]

    first_rows: int = 5
    """Of an arm's first pull. Most arms get no second, so a short one lets more be tried."""
    pull_rows: int = 8
    width: float = 2.5
    """Deviations in the gap index."""
    caution: float = 0.5
    """Deviations taken off an arm's mean to rank it."""

    noise: float = 0.35
    row_difficulty: float = 0.15
    intercept: Normal = Normal(0.5, 0.3)

    lean_to_shown: Normal = Normal(0.1, 0.3)
    """How far a guess follows a label's share of the exemplars. The mean is low, or only balanced
    subsets would be tried, and on some tasks the best are not balanced."""
    lean_to_last: float = 0.2
    """How far a guess follows the last exemplar's label."""
    lean_strength: float = 0.7
    """The prior deviation of a factor around 1 on `lean_to_last`, which each job learns."""
    # Deviations of how often a label is answered, in units of one answer's noise.
    lean_of_labels: float = 0.2
    lean_of_arm: float = 0.42
    lean_of_row: float = 0.2
    lean_of_all: float = 0.3
    lean_doubt: float = 0.6
    """How much of a lean's posterior variance counts as mismatch."""


TUNINGS = {
    1: Tuning(
        scores={"calibrated": Hypothesis(1, ScorePriors(chance=ABSENT))},
        lean_to_shown=ABSENT,
        first_rows=8,
    ),
    2: Tuning(
        scores={
            # A subset is good if the answers under it hold the labels in their true shares.
            "calibrated": Hypothesis(0.8, ScorePriors()),
            # The model mostly guesses, so a subset is good if it draws guesses to common labels.
            "guessing": Hypothesis(
                0.1,
                ScorePriors(
                    balance=Normal(0, 0.01),
                    typicality=Normal(0, 0.01),
                    mismatch=Normal(0, 0.1),
                    chance=Normal(1, 0.3),
                ),
            ),
            # Subsets differ widely, in no direction that is known beforehand.
            "agnostic": Hypothesis(
                0.1,
                ScorePriors(
                    exemplar=0.05,
                    balance=Normal(0, 0.02),
                    typicality=Normal(0, 0.01),
                    mismatch=Normal(0, 0.2),
                    residual=0.1,
                ),
            ),
        },
    ),
}
