"""Facility location: exemplars such that every row of the pool has one near it. No calls."""

import numpy as np

from app.selection.strategy import Problem
from casebook.schemas.values import Subset


def facility_location(problem: Problem) -> Subset:
    """Greedy on f(S) = Σ_{i in pool} max_{j in S} sim(i, j)."""
    similarity = problem.pool_vectors @ problem.pool_vectors.T
    nearest = np.full(len(similarity), -1.0)
    chosen: list[int] = []
    for _ in range(problem.search.shots):
        cover = np.maximum(similarity, nearest).sum(axis=1)
        cover[chosen] = -np.inf
        chosen.append(int(cover.argmax()))
        nearest = np.maximum(nearest, similarity[chosen[-1]])
    return tuple(chosen)
