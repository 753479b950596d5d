"""What a race believes: a Gaussian posterior over its recipes' mean scores.

score(a, j) = θ_a + noise(a, j). Recipes that are alike have alike θ, and on one row alike noise:
a hard row is hard for all, and more so for two that show nearly the same examples.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.selection.ridge import Array

_FIRST_VARIANCE, _FIRST_WEIGHT = 0.2, 12
"""A score's variance before any is seen, and how many scores that counts as."""


class Effect(NamedTuple):
    """One term of a recipe's θ, by prior belief. Recipes that name it share it."""

    mean: float
    deviation: float
    noise_share: float = 0.0
    """The part of the noise's variance that they share too. A recipe's sum to less than 1."""


class Belief(NamedTuple):
    means: Array
    covariance: Array
    """As it will be once the awaited scores are in."""
    noise: Array
    """The covariance of one row's scores."""


class RaceModel:
    def __init__(self, recipes: Sequence[Mapping[str, Effect]]) -> None:
        names = sorted({name for effects in recipes for name in effects})
        table = np.array([[each.get(name, Effect(0, 0)) for name in names] for each in recipes])
        means, deviations, shares = np.moveaxis(table, 2, 0)
        self._prior: Array = means.sum(axis=1)
        self._prior_precision = np.linalg.inv(deviations @ deviations.T)
        self._correlation: Array = np.sqrt(shares) @ np.sqrt(shares).T
        np.fill_diagonal(self._correlation, 1)

    def belief(self, scores: Array, awaited: NDArray[np.bool_]) -> Belief:
        """Fits the posterior. Both arrays are recipes by rows, and a missing score is NaN."""
        seen = ~np.isnan(scores)
        noise = _variance(scores) * self._correlation
        precision, evidence = self._fit(noise, seen, np.nan_to_num(scores - self._prior[:, None]))
        ahead = self._fit(noise, seen | awaited, np.zeros(scores.shape))[0]
        means = self._prior + np.linalg.solve(precision, evidence)
        return Belief(means, np.linalg.inv(ahead).astype(np.float64), noise)

    def _fit(self, noise: Array, seen: NDArray[np.bool_], residuals: Array) -> tuple[Array, Array]:
        """K⁻¹ + Σ_j N_j⁻¹ and Σ_j N_j⁻¹ r_j, for N_j the noise among those that saw row j."""
        precision, evidence = self._prior_precision.copy(), np.zeros(len(noise))
        rows_by_pattern = defaultdict(list)
        for row, pattern in enumerate(np.packbits(seen.T, axis=1)):
            rows_by_pattern[pattern.tobytes()].append(row)
        for rows in rows_by_pattern.values():
            who = np.flatnonzero(seen[:, rows[0]])
            inverse = np.linalg.inv(noise[who[:, None], who])
            precision[who[:, None], who] += len(rows) * inverse
            evidence[who] += inverse @ residuals[who[:, None], rows].sum(axis=1)
        return precision, evidence


def _variance(scores: Array) -> float:
    """The variance of a recipe's scores about its own mean, pooled over all recipes."""
    counts = (~np.isnan(scores)).sum(axis=1)
    centred = scores - (np.nansum(scores, axis=1) / np.maximum(counts, 1))[:, None]
    freedom = counts.sum() - np.count_nonzero(counts)
    squares = np.nansum(centred**2) + _FIRST_WEIGHT * _FIRST_VARIANCE
    return float(squares / (freedom + _FIRST_WEIGHT))
