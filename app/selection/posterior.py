"""Gaussian regression of value(a, j) = arm(a) + row(j) + noise, computed over arms.

There are far fewer arms than features, so the weights are never formed to make a decision.
"""

from functools import cached_property

import numpy as np

from app.selection.ridge import Array


class Posterior:
    """The posterior of the arms' effects f, from their prior covariance K (`kernel`).

    With the rows' effects integrated out, the log likelihood is hᵀf − ½ fᵀΛf. M (`seen`) is 1 where
    an arm saw a row. With d_j = 1/(arms that saw row j + σ²/σ_row²), the precision is
    Λ = (diag(M1) − M d Mᵀ)/σ². Λ and G = (I + ΛK)⁻¹ cover only the arms that saw a row.
    """

    def __init__(self, kernel: Array, seen: Array, noise: float, row_deviation: float) -> None:
        counts = seen.sum(axis=1)
        self.observed = np.flatnonzero(counts)
        self._kernel, self._noise = kernel, noise
        self._cross = kernel[self.observed]
        seen = seen[self.observed]
        self._shares = seen / (seen.sum(axis=0) + (noise / row_deviation) ** 2)
        self._precision = (np.diag(counts[self.observed]) - self._shares @ seen.T) / noise**2
        inner = self._cross[:, self.observed]
        self._g = np.linalg.inv(np.eye(len(inner)) + self._precision @ inner)
        self.inverse_covariance: Array = self._g @ self._precision
        """GΛ = (K + Λ⁻¹)⁻¹. Anything with covariance C to the observed arms loses C GΛ Cᵀ of its
        variance."""

    def dual_weights(self, prior: Array, arm_sums: Array, row_sums: Array) -> Array:
        """Solve for w = G(h − Λμ), from the prior means μ and the values summed by arm and by row.

        Anything with covariance C to the observed arms moves by Cw. Each column of the arguments
        is a regression of its own.
        """
        information = (arm_sums[self.observed] - self._shares @ row_sums) / self._noise**2
        weights: Array = self._g @ (information - self._precision @ prior[self.observed])
        return weights

    def means(self, prior: Array, dual_weights: Array) -> Array:
        """Each arm's posterior mean: μ + Kw."""
        return prior + self._cross.T @ dual_weights

    @cached_property
    def variances(self) -> Array:
        """Each arm's posterior variance: the diagonal of K − KGΛK."""
        lost: Array = (self.inverse_covariance @ self._cross * self._cross).sum(axis=0)
        return self._kernel.diagonal() - lost

    def covariances(self, arm: int) -> Array:
        """Each arm's posterior covariance with this one: a column of K − KGΛK."""
        lost: Array = self.inverse_covariance @ self._cross[:, arm] @ self._cross
        column: Array = self._kernel[arm] - lost
        return column
