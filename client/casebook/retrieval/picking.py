"""Picks a few rows from many scored ones."""

import numpy as np
from numpy.typing import NDArray

from casebook.schemas.values import Vectors

_RELEVANCE = 0.7
"""MMR's λ."""


def highest(scores: Vectors, count: int) -> NDArray[np.intp]:
    """The positions of the `count` highest, from the highest down. Ties go to the earlier."""
    count = min(count, len(scores))
    close = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return close[np.argsort(-scores[close], kind="stable")[:count]]


def varied(vectors: Vectors, query: Vectors, count: int) -> list[int]:
    """Maximal marginal relevance over `vectors`, which come nearest first, as the picks do.

    Each pick maximises λ × similarity to the query − (1 − λ) × the highest similarity to a pick.
    """
    relevance = _RELEVANCE * (vectors @ query)
    picked, nearest_pick = [0], vectors @ vectors[0]
    while len(picked) < min(count, len(vectors)):
        value = relevance - (1 - _RELEVANCE) * nearest_pick
        value[picked] = -np.inf
        picked.append(int(value.argmax()))
        nearest_pick = np.maximum(nearest_pick, vectors @ vectors[picked[-1]])
    return sorted(picked)
