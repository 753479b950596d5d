"""LinGapE (Xu et al., 2018) for the top m: every arm outside U_t is a challenger."""

import numpy as np

from app.selection import ridge
from app.selection.ridge import Array
from benchmarks.peers.gap_index import Contest, GapIndexSearch


class LinGapE(GapIndexSearch):
    @staticmethod
    def rule(means: Array, gaps: Array, m: int) -> Contest:
        order = np.argsort(-means, kind="stable")
        b, s = order[list(ridge.most_ambiguous(gaps[order][:, order[:m]], m))]
        return Contest(order[:m], b, s, float(gaps[s, b]), m * (len(means) - m))
