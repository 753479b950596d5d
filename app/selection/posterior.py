"""Gaussian regression of value(a, j) = arm(a) + row(j) + noise, computed over arms.

There are far fewer arms than features, so the weights are never formed to make a decision.
"""

import numpy as np

from app.selection.ridge import Array


class Posterior:
    """The arms' effects, with the rows' integrated out.

    K (`kernel`) is the arms' prior covariance. M (`seen`) is 1 where an arm saw a row. With
    d_j = 1/(arms that saw row j + σ²/σ_row²), the data's precision is Λ = (diag(M1) − M d Mᵀ)/σ²,
    and G = (I + ΛK)⁻¹. Arms that saw nothing are left out of Λ and G.
    """

    def __init__(self, kernel: Array, seen: Array, noise: float, row_deviation: float) -> None:
        counts = seen.sum(axis=1)
        self.observed = np.flatnonzero(counts)
        self._kernel = kernel
        self._cross = kernel[self.observed]
        self._noise = noise
        seen = seen[self.observed]
        self._shares = seen / (seen.sum(axis=0) + (noise / row_deviation) ** 2)
        self._precision = (np.diag(counts[self.observed]) - self._shares @ seen.T) / noise**2
        inner = self._cross[:, self.observed]
        self._g = np.linalg.inv(np.eye(len(inner)) + self._precision @ inner)
        self.narrowing: Array = self._g @ self._precision
        """GΛ. Anything with covariance C to the observed arms loses C GΛ Cᵀ of its variance."""

    def surprise(self, prior: Array, arm_sums: Array, row_sums: Array) -> Array:
        """Gh, from the prior means μ and the values summed by arm and by row.

        Anything with covariance C to the observed arms moves by C Gh. Each column of the
        arguments is a regression of its own.
        """
        evidence = (arm_sums[self.observed] - self._shares @ row_sums) / self._noise**2
        surprise: Array = self._g @ (evidence - self._precision @ prior[self.observed])
        return surprise

    def means(self, prior: Array, surprise: Array) -> Array:
        """μ + KGh"""
        return prior + self._cross.T @ surprise

    def variances(self) -> Array:
        """The diagonal of K − KGΛK."""
        lost: Array = (self.narrowing @ self._cross * self._cross).sum(axis=0)
        return self._kernel.diagonal() - lost

    def covariances(self, arm: int) -> Array:
        """One column of K − KGΛK."""
        column: Array = self._kernel[arm] - self.narrowing @ self._cross[:, arm] @ self._cross
        return column
