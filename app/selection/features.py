"""What `case` knows about a subset before it is scored."""

import numpy as np
from numpy.typing import NDArray

from app.domain.values import Subset, Vectors
from app.selection.strategy import Problem

Array = NDArray[np.float64]

CLUSTER_SAMPLE = 256
CLUSTER_STEPS = 8


def cluster_centres(vectors: Vectors, count: int) -> Vectors:
    """Spherical k-means on evenly spaced rows, so that its cost does not grow with the pool."""
    sample = vectors[:: -(-len(vectors) // CLUSTER_SAMPLE)]
    centres = sample[np.linspace(0, len(sample) - 1, count).astype(int)]
    for _ in range(CLUSTER_STEPS):
        members = np.eye(count, dtype=np.float32)[(sample @ centres.T).argmax(axis=1)]
        sums = members.T @ sample
        centres = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)
    return centres


class LabelFeatures:
    def __init__(self, problem: Problem, sample: list[Subset]) -> None:
        self._problem = problem
        if problem.pool_labels is None:
            self._count = max(problem.search.shots, 2)
            self._centres = cluster_centres(problem.pool_vectors, self._count)
        else:
            self._count = int(problem.pool_labels.max()) + 1
        raw = np.array([self._raw(subset) for subset in sample])
        self._centre, spread = raw.mean(axis=0), raw.std(axis=0)
        self._spread = np.where(spread > 1e-9, spread, np.inf)
        self.names = [f"{kind}_{c}" for kind in ("count", "last") for c in range(self._count)]
        self.names.append("label_balance")

    def _raw(self, subset: Subset) -> Array:
        if self._problem.pool_labels is None:
            labels = (self._problem.pool_vectors[list(subset)] @ self._centres.T).argmax(axis=1)
        else:
            labels = self._problem.pool_labels[list(subset)]
        counts = np.bincount(labels, minlength=self._count)
        last = np.arange(self._count) == labels[-1]
        return np.concatenate([counts, last, [-counts.var()]])

    def __call__(self, subset: Subset) -> Array:
        standard: Array = (self._raw(subset) - self._centre) / self._spread
        return standard
