"""95% intervals for scores between 0 and 1."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist

import numpy as np

from app.domain.values import Interval

Z = NormalDist().inv_cdf(0.975)


def score_interval(mean: float, rows: int) -> Interval:
    """Wilson's interval. For partial credit it errs wide, as 0-or-1 scores vary the most."""
    centre = (mean + Z**2 / (2 * rows)) / (1 + Z**2 / rows)
    half = Z * sqrt(mean * (1 - mean) / rows + Z**2 / (4 * rows**2)) / (1 + Z**2 / rows)
    return max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))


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
