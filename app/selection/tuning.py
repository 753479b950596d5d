"""The constants of `case`, in one place so that benchmarks/tune.py can vary them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Normal:
    mean: float
    deviation: float


@dataclass(frozen=True)
class Tuning:
    """None depends on the task. Priors are in units of score unless they say otherwise."""

    pull_rows: int = 8
    width: float = 2.5
    """Deviations in the gap index."""
    caution: float = 0.5
    """Deviations taken off an arm's mean to rank it."""

    noise: float = 0.35
    row_difficulty: float = 0.15
    intercept: Normal = Normal(0.5, 0.3)
    exemplar: float = 0.03
    labels: float = 0.02
    """Of the label shares and the last label, all together."""
    balance: Normal = Normal(0.01, 0.01)
    typicality: Normal = Normal(0.01, 0.01)
    mismatch: Normal = Normal(-0.55, 0.25)
    residual: float = 0.06

    lean_to_shown: float = 0.0
    """How far a guess follows a label's share of the exemplars. Models do follow it, but expecting
    that leaves only balanced subsets to be tried, and on some tasks the best are not balanced."""
    lean_to_last: float = 0.2
    """How far a guess follows the last exemplar's label."""
    lean_strength: float = 0.7
    """The prior deviation of a factor around 1 on those two, which each job learns."""
    # Prior deviations of how often a label is answered, in units of one answer's noise.
    lean_of_row: float = 0.2
    lean_of_all: float = 0.3
    lean_of_labels: float = 0.2
    lean_of_arm: float = 0.42
    lean_doubt: float = 0.6
    """How much of a lean's posterior variance counts as mismatch."""
