"""Seeded, stratified orders, from which every split is a prefix."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np


def stratified_order(labels: Sequence[Hashable], rng: np.random.Generator) -> list[int]:
    """A shuffle of the positions in which every prefix holds the labels in proportion.

    Each label's rows are spread evenly over [0, 1), from a random start.
    """
    members: dict[Hashable, list[int]] = defaultdict(list)
    for position, label in enumerate(labels):
        members[label].append(position)
    place = np.empty(len(labels))
    for positions in members.values():
        place[positions] = (rng.permutation(len(positions)) + rng.random()) / len(positions)
    return [int(position) for position in np.argsort(place)]
