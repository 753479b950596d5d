"""The priors and other constants of `case`. None depends on the task."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Normal:
    mean: float
    deviation: float


@dataclass(frozen=True)
class Tuning:
    """A prior that is a bare number is the deviation of a normal around zero."""

    first_rows: int = 5
    """The rows of an arm's first pull. Most arms get no second, so a short one tries more."""
    pull_rows: int = 8
    width: float = 2.5
    """Deviations in the gap index."""
    ranking_width: float = 0.5
    """Deviations taken off an arm's mean to rank it."""

    # Priors of the scores' regression, in units of score.
    intercept: Normal = Normal(0.5, 0.3)
    exemplar: float = 0.033
    labels: float = 0.02
    """For the label shares and the last label, all together."""
    balance: Normal = Normal(0.01, 0.01)
    typicality: Normal = Normal(0.01, 0.01)
    mismatch: Normal = Normal(-0.44, 0.32)
    chance: Normal = Normal(0.1, 0.33)
    residual: float = 0.065
    row_difficulty: float = 0.15
    noise: float = 0.35

    # Priors of the label biases' regression.
    bias_to_shown: Normal = Normal(0.1, 0.3)
    """How far a guess follows a label's share of the exemplars. The mean is low, or only balanced
    subsets would be tried, and on some tasks the best are not balanced."""
    bias_to_last: float = 0.2
    """How far a guess is expected to follow the last exemplar's label."""
    bias_to_last_factor: float = 0.7
    """The deviation of a factor around 1 on `bias_to_last`, which each job learns."""
    # Deviations of how often a label is answered, in units of one answer's noise.
    bias_of_labels: float = 0.2
    bias_of_arm: float = 0.42
    bias_of_row: float = 0.2
    bias_of_all: float = 0.3
    bias_variance_weight: float = 0.6
    """How much of a bias's posterior variance counts as mismatch."""
