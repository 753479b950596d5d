"""Which exemplars an input is shown."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.domain.result import Routing
from app.domain.values import Subset, Vectors

Positions = NDArray[np.intp]

_RELEVANCE = 0.7
"""MMR's λ."""
_SHORTLIST = 256
"""`mmr-pool` picks among this many nearest rows, so that it passes over the pool only once."""


def pick(
    routing: Routing, subsets: Sequence[Subset], pool: Vectors, query: Vectors | None, shots: int
) -> Subset:
    """Positions in `pool`, in prompt order. `subsets` are best first; `best` needs no `query`.

    A stored subset keeps the order that it was scored in. Any other pick ends in the exemplar
    most like the query.
    """
    if routing.generator == "best":
        return subsets[0]
    if query is None:
        raise ValueError(f"{routing.generator} needs the query's embedding")
    routed = subsets[: routing.subsets]
    if routing.generator == "knn":
        return max(routed, key=lambda subset: float((pool[sorted(subset)] @ query).mean()))
    if routing.generator == "knn-pool":
        return tuple(_nearest(pool @ query, shots)[::-1].tolist())
    if routing.generator == "mmr":
        rows = np.unique(np.concatenate(routed))
        rows = rows[_nearest(pool[rows] @ query, len(rows))]
    else:
        rows = _nearest(pool @ query, _SHORTLIST)
    return tuple(rows[_varied(pool[rows], query, shots)][::-1].tolist())


def _nearest(similarity: Vectors, count: int) -> Positions:
    """The `count` highest, from the highest down. Ties go to the earlier row."""
    count = min(count, len(similarity))
    close = np.flatnonzero(similarity >= np.partition(similarity, -count)[-count])
    return close[np.argsort(-similarity[close], kind="stable")[:count]]


def _varied(vectors: Vectors, query: Vectors, count: int) -> list[int]:
    """Maximal marginal relevance over `vectors`, which come nearest first, as the picks do.

    Each pick maximises λ × similarity to the query − (1 − λ) × the highest similarity to a pick.
    """
    relevance = _RELEVANCE * (vectors @ query)
    picked = [0]
    while len(picked) < min(count, len(vectors)):
        value = relevance - (1 - _RELEVANCE) * (vectors @ vectors[picked].T).max(axis=1)
        value[picked] = -np.inf
        picked.append(int(value.argmax()))
    return sorted(picked)
