"""95% intervals for scores between 0 and 1."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist

import numpy as np

from casebook.schemas.values import Interval

Z = NormalDist().inv_cdf(0.975)


def score_interval(mean: float, rows: int) -> Interval:
    """Wilson's interval with continuity correction, without which small holdouts are undercovered.

    For partial credit it errs wide, as 0-or-1 scores vary the most.
    """
    low, high = mean - 0.5 / rows, mean + 0.5 / rows
    return _wilson(low, rows, -Z) if low > 0 else 0.0, _wilson(high, rows, Z) if high < 1 else 1.0


def _wilson(mean: float, rows: int, z: float) -> float:
    reach = z * sqrt(mean * (1 - mean) / rows + z**2 / (4 * rows**2))
    return (mean + z**2 / (2 * rows) + reach) / (1 + z**2 / rows)


def adjusted_gain(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """The mean paired difference and its standard error, after adding one win and one loss.

    The two made-up rows keep the error honest when the prompts seldom disagree.
    """
    differences = np.append(np.subtract(ours, theirs), [1.0, -1.0])
    return float(differences.mean()), float(differences.std() / sqrt(len(differences)))


def gain_interval(ours: Sequence[float], theirs: Sequence[float]) -> Interval:
    """Bonett and Price's (2012) adjusted Wald interval for a paired difference."""
    gain, error = adjusted_gain(ours, theirs)
    return max(-1.0, gain - Z * error), min(1.0, gain + Z * error)
