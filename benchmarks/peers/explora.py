"""EXPLORA (Purohit et al., 2024): keep ten arms, explore five a round, swap by a fitted loss."""

import numpy as np
from sklearn.cluster import KMeans

from app.selection.ridge import Array
from benchmarks.peers.peer import LISTED_ARMS, Peer, Script
from casebook.schemas.values import Subset

KEPT = 10
EXPLORED = 5


class Explora(Peer):
    def script(self) -> Script:
        arms = self.listed_arms() if self.problem.search.candidates else self._across_clusters()
        kept = arms[:KEPT]
        yield self.pulls(kept)
        by_row = np.stack([self.features(arms, [row]) for row in range(self.rows)], axis=1)
        xs = dict(zip(arms, by_row, strict=True))
        for _ in arms:
            outside = [arm for arm in arms if arm not in kept]
            # One arm's rows are held back, to score whichever is swapped in.
            count = min(EXPLORED, self.left // self.rows - 1, len(outside))
            if count < 1:
                break
            explored = [outside[a] for a in self.rng.choice(len(outside), count, replace=False)]
            yield self.pulls(explored)
            loss = self._fitted_loss(xs, kept + explored)
            kept.remove(max(kept, key=loss.__getitem__))
            # An arm of which nothing is known has a fitted loss of zero, and so gets its turn.
            kept.append(min(outside, key=loss.__getitem__))
            yield self.pulls(kept)

    def _across_clusters(self) -> list[Subset]:
        """Arms with one exemplar from each of k clusters of the pool."""
        search = self.problem.search
        clusters = KMeans(search.shots, random_state=search.seed).fit_predict(
            self.problem.pool_vectors
        )
        members = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
        drawn = np.stack([self.rng.choice(each, LISTED_ARMS) for each in members], axis=1)
        return list(dict.fromkeys(map(tuple, self.rng.permuted(drawn, axis=1).tolist())))

    def _fitted_loss(self, xs: dict[Subset, Array], scored: list[Subset]) -> dict[Subset, float]:
        """Least squares on loss(a, j) = Σ α_i sim(i, j), over the exemplars i of arm a."""
        seen = [(arm, self.observed(arm)) for arm in scored]
        x = np.concatenate([xs[arm][list(scores)] for arm, scores in seen])
        y = 1 - np.array([score for _, scores in seen for score in scores.values()])
        touched = x.any(axis=0)
        alpha = np.zeros(x.shape[1])
        alpha[touched] = np.linalg.lstsq(x[:, touched], y)[0]
        return {arm: float((rows @ alpha).mean()) for arm, rows in xs.items()}
