"""LinGIFA (Réda et al., 2021): an arm is in the top m if fewer than m others could be better."""

import numpy as np

from app.selection.ridge import Array
from benchmarks.peers.gap_index import Contest, GapIndexSearch


class LinGifa(GapIndexSearch):
    @staticmethod
    def rule(means: Array, gaps: Array, m: int) -> Contest:
        arms = len(means)
        others = np.where(np.eye(arms, dtype=bool), -np.inf, gaps)
        index = np.partition(others, -m, axis=0)[-m]  # the m-th largest B(i, arm)
        order = np.argsort(index, kind="stable")
        b, rest = order[m - 1], order[m:]
        s = rest[gaps[rest, b].argmax()]
        return Contest(order[:m], b, s, float(index[b]), arms * (arms - 1))
