"""Intervals for scores between 0 and 1. They are 95% intervals unless another `z` is given."""

from collections.abc import Sequence
from math import hypot, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np

from casebook.schemas.values import Interval

_ERROR_RATE = 0.05
Z = NormalDist().inv_cdf(1 - _ERROR_RATE / 2)


class Measured(NamedTuple):
    """A score or a gain, with its interval."""

    value: float
    interval: Interval

    def negated(self) -> "Measured":
        return Measured(-self.value, (-self.interval[1], -self.interval[0]))


def z_for(looks: int) -> float:
    """The deviations that an interval spans on a holdout that is scored for the nth time.

    Look n > 1 may be wrong 5% / (n (n − 1)) of the time. That adds up to 5% over any number.
    """
    return NormalDist().inv_cdf(1 - _ERROR_RATE / max(looks * (looks - 1), 1) / 2)


def score_interval(mean: float, rows: float, z: float = Z) -> Interval:
    """Wilson's interval with continuity correction, without which small holdouts are undercovered.

    For partial credit it errs wide, as 0-or-1 scores vary the most.
    """
    low, high = mean - 0.5 / rows, mean + 0.5 / rows
    return _wilson(low, rows, -z) if low > 0 else 0.0, _wilson(high, rows, z) if high < 1 else 1.0


def _wilson(mean: float, rows: float, z: float) -> float:
    reach = z * sqrt(mean * (1 - mean) / rows + z**2 / (4 * rows**2))
    return (mean + z**2 / (2 * rows) + reach) / (1 + z**2 / rows)


def gain_interval(
    ours: Sequence[float], theirs: Sequence[float], z: float = Z, group_size: float = 1
) -> Interval:
    """Bonett and Price's (2012) adjusted Wald interval for a paired difference.

    It adds one made-up win and one loss, which keep it honest when the prompts seldom disagree.
    Rows that come in groups count as one for each `group_size` of them.
    """
    differences = np.append(np.subtract(ours, theirs), [1.0, -1.0])
    weights = np.append(np.full(len(ours), 1 / group_size), [1.0, 1.0])
    gain = float(np.average(differences, weights=weights))
    error = sqrt(np.average((differences - gain) ** 2, weights=weights) / weights.sum())
    return max(-1.0, gain - z * error), min(1.0, gain + z * error)


def mean_of(parts: Sequence[Measured]) -> Measured:
    """The mean of independent measurements, by Zou's method of variance estimates recovery."""
    if len(parts) == 1:
        return parts[0]
    mean = fmean(part.value for part in parts)
    below = hypot(*(value - low for value, (low, _) in parts)) / len(parts)
    above = hypot(*(high - value for value, (_, high) in parts)) / len(parts)
    return Measured(mean, (mean - below, mean + above))


def difference(first: Measured, second: Measured) -> Measured:
    """The first minus the second, for independent measurements. This is Newcombe's interval."""
    half, (low, high) = mean_of([first, second.negated()])
    return Measured(2 * half, (max(-1.0, 2 * low), min(1.0, 2 * high)))
