"""The published algorithm's least-squares model and its confidence widths."""

import math

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

LAMBDA = 1.0
SIGMA = 0.5
DELTA = 0.05


class Ridge:
    """V = λI + Σ x xᵀ and α̂ = V⁻¹ Σ r x, updated by Sherman–Morrison.

    V⁻¹ is kept as I/λ − FᵀF, with one row of F for each update, so it is never built in full.
    """

    def __init__(self, dimension: int, updates: int) -> None:
        self.alpha = np.zeros(dimension)
        self._factor = np.zeros((updates, dimension))
        self._used = 0

    def update(self, x: Array, reward: float | None, times: int = 1) -> None:
        """Add `times` equal pulls. One whose reward is still to come only narrows V⁻¹."""
        factor, touched = self._factor[: self._used], np.flatnonzero(x)
        direction = x / LAMBDA - (factor[:, touched] @ x[touched]) @ factor
        scale = 1 / times + x @ direction
        if reward is not None:
            self.alpha += direction * (reward - self.alpha @ x) / scale
        self._factor[self._used] = direction / math.sqrt(scale)
        self._used += 1

    def inner(self, xs: Array) -> Array:
        """x_iᵀ V⁻¹ x_j for each pair of rows."""
        projected = xs @ self._factor.T
        return xs @ xs.T / LAMBDA - projected @ projected.T


def paired_widths(inner: Array, t: int) -> Array:
    """√(2 ln((ln t + 1)/δ)) ‖x_i − x_j‖_Σ with Σ = σ²V⁻¹, as in the authors' code."""
    own = np.diag(inner)
    distance: Array = np.sqrt(np.maximum(own[:, None] + own - 2 * inner, 0))
    return math.sqrt(2 * math.log((math.log(max(t, 1)) + 1) / DELTA)) * SIGMA * distance


def printed_widths(inner: Array, t: int, pulled: int, shots: int) -> Array:
    """C_t (‖x_i‖_Σ + ‖x_j‖_Σ), as in the paper, with N = `pulled`, L² = `shots` and S = 1."""
    n = max(pulled, 1)
    growth = n * math.log(1 + (t + 1) * shots / (LAMBDA**2 * n))
    c_t = math.sqrt(2 * math.log(1 / DELTA) + growth) + math.sqrt(LAMBDA) / SIGMA
    norms: Array = SIGMA * np.sqrt(np.maximum(np.diag(inner), 0))
    return c_t * (norms[:, None] + norms)


def most_ambiguous(gaps: Array, top: int) -> tuple[int, int]:
    """b among the first `top` arms and s among the rest, with the largest B(s, b) = gaps[s, b]."""
    s, b = divmod(int(gaps[top:, :top].argmax()), top)
    return b, top + s


def variance_after(inner: Array, b: int, s: int) -> Array:
    """‖x_b − x_s‖² in the norm of (V + x_a x_aᵀ)⁻¹, for each arm a."""
    now = inner[b, b] + inner[s, s] - 2 * inner[b, s]
    after: Array = now - (inner[b] - inner[s]) ** 2 / (1 + np.diag(inner))
    return after
