"""Draws whole groups of a pool's rows, since a near copy left behind makes a row look easy."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.intp]

_MOST_DRAWN = 100
"""Of one group, so that a sample holds several."""


class Group(NamedTuple):
    rows: Positions
    drawn: Positions
    """Those that are in the sample: all, unless the group is large."""


def sample_groups(rows: Positions, groups: Sequence[int], size: int) -> list[Group]:
    """Draws about `size` of the `rows`. `groups` has each position's."""
    members = defaultdict(list)
    for position in np.random.default_rng(0).permutation(rows).tolist():
        members[groups[position]].append(position)
    listed, sample = list(members.values()), []
    for number in np.random.default_rng(0).permutation(len(listed)):
        if size <= 0:
            break
        group = np.array(listed[number])
        sample.append(Group(group, group[:_MOST_DRAWN]))
        size -= len(sample[-1].drawn)
    return sample
