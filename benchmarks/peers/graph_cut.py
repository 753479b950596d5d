"""Graph cut: exemplars that are like the pool, and unlike each other. No calls."""

import numpy as np

from app.selection.strategy import Problem
from casebook.schemas.values import Subset

REDUNDANCY = 0.5
"""λ, at the most for which the objective still never falls."""


def graph_cut(problem: Problem) -> Subset:
    """Greedy on f(S) = Σ_{i in pool, j in S} sim(i, j) − λ Σ_{i, j in S} sim(i, j)."""
    pool = problem.pool_vectors
    gain = pool @ pool.sum(axis=0)
    chosen: list[int] = []
    for _ in range(problem.search.shots):
        chosen.append(int(gain.argmax()))
        gain -= 2 * REDUNDANCY * pool @ pool[chosen[-1]]
        gain[chosen[-1]] = -np.inf
    return tuple(chosen)
