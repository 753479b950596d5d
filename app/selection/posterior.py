"""Gaussian regression of value(a, j) = arm(a) + row(j) + noise, computed over arms.

There are far fewer arms than features, so the weights are never formed to make a decision.
"""

import numpy as np

from app.selection.ridge import Array


class Likelihood:
    """What the calls say of the arms' effects f, with the rows' integrated out: hᵀf − ½ fᵀΛf.

    M (`seen`) is 1 where an arm saw a row. With d_j = 1/(arms that saw row j + σ²/σ_row²), the
    precision is Λ = (diag(M1) − M d Mᵀ)/σ². Arms that saw nothing are left out.
    """

    def __init__(self, seen: Array, noise: float, row_deviation: float) -> None:
        counts = seen.sum(axis=1)
        self.observed = np.flatnonzero(counts)
        self._noise = noise
        seen = seen[self.observed]
        self._shares = seen / (seen.sum(axis=0) + (noise / row_deviation) ** 2)
        self.precision: Array = (np.diag(counts[self.observed]) - self._shares @ seen.T) / noise**2

    def information(self, arm_sums: Array, row_sums: Array) -> Array:
        """h, from the values summed by arm and by row."""
        information: Array = (arm_sums[self.observed] - self._shares @ row_sums) / self._noise**2
        return information

    def evidence(self, kernel: Array, prior: Array, information: Array) -> tuple[float, float]:
        """The fit and the complexity of a prior N(μ, K) on the observed arms.

        With r = h − Λμ, fit = ½ μᵀ(h + r) + ½ rᵀK(I + ΛK)⁻¹r, and complexity = ½ ln|I + ΛK|. Their
        difference is the log marginal likelihood, but for a term that no prior changes. The fits of
        several columns are summed.
        """
        system = np.eye(len(kernel)) + self.precision @ kernel
        unexplained = information - self.precision @ prior
        fit = np.vdot(prior, information + unexplained)
        fit += np.vdot(unexplained, kernel @ np.linalg.solve(system, unexplained))
        return float(fit) / 2, float(np.linalg.slogdet(system).logabsdet) / 2


class Posterior:
    """The arms' effects, given their prior covariance K (`kernel`) and a `Likelihood`'s Λ and h.

    G = (I + ΛK)⁻¹, over the arms that saw a row.
    """

    def __init__(self, kernel: Array, seen: Array, noise: float, row_deviation: float) -> None:
        self._likelihood = Likelihood(seen, noise, row_deviation)
        self.observed = self._likelihood.observed
        self._kernel = kernel
        self._cross = kernel[self.observed]
        self._precision = self._likelihood.precision
        inner = self._cross[:, self.observed]
        self._g = np.linalg.inv(np.eye(len(inner)) + self._precision @ inner)
        self.narrowing: Array = self._g @ self._precision
        """GΛ. Anything with covariance C to the observed arms loses C GΛ Cᵀ of its variance."""

    def surprise(self, prior: Array, arm_sums: Array, row_sums: Array) -> Array:
        """Gh, from the prior means μ and the values summed by arm and by row.

        Anything with covariance C to the observed arms moves by C Gh. Each column of the
        arguments is a regression of its own.
        """
        information = self._likelihood.information(arm_sums, row_sums)
        surprise: Array = self._g @ (information - self._precision @ prior[self.observed])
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
