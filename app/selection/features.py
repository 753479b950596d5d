"""What `case` knows about a subset before it is scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.selection.ridge import Array
from app.selection.strategy import Problem
from casebook.schemas.values import Subset, Vectors

Labels = NDArray[np.int64]

SAMPLE_ROWS = 256
"""The validation rows that clusters and label directions are taken from."""
CLUSTER_STEPS = 8
MOST_DEVIATIONS = 3
"""`search.current` may be far from any sampled subset, and a linear prior does not reach there."""


def cluster_centres(vectors: Vectors, count: int) -> Vectors:
    """Spherical k-means. The rows come shuffled, so the first ones are a random start."""
    centres = vectors[:count]
    for _ in range(CLUSTER_STEPS):
        centres = _directions(vectors, (vectors @ centres.T).argmax(axis=1), len(centres))
    return centres


def _directions(vectors: Vectors, labels: Labels, count: int) -> Vectors:
    """Each label's mean vector at unit length, or zero if it has no rows."""
    sums = np.zeros((count, vectors.shape[1]), dtype=np.float32)
    np.add.at(sums, labels, vectors)
    directions: Vectors = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-6)
    return directions


@dataclass(frozen=True)
class Described:
    """Arms' features, one row an arm."""

    shares: Array
    """Each label's share of the exemplars."""
    last: Array
    """1 for the label of the last exemplar."""
    labels: Array
    """The labels' counts and `last` side by side, scaled to a total variance of 1."""
    balance: Array
    """Minus the squared distance of `shares` from the validation rows', standardised."""
    typicality: Array
    """How much nearer to their own labels' rows the exemplars are than is usual, standardised."""


class _Raw(NamedTuple):
    """`Described`'s features before scaling: of one arm, or stacked with a row for each."""

    shares: Array
    last: Array
    balance: Array
    typicality: Array


def _scale(deviation: Array) -> Array:
    """Infinite for a feature that does not vary, which switches it off."""
    return np.where(deviation > 1e-6, deviation, np.inf)


class Features:
    """Where answers are not labels, clusters of the inputs stand in for them.

    Only exemplars that are asked about are looked at, so no cost grows with the pool.
    """

    def __init__(self, problem: Problem, sample: Sequence[Subset]) -> None:
        """Features are standardised on `sample`."""
        self._problem = problem
        rows = problem.row_vectors[:SAMPLE_ROWS]
        if problem.pool_labels is None or problem.row_labels is None:
            self.kind = "cluster"
            self._centres = cluster_centres(rows, max(problem.search.subset_size, 2))
            row_labels, self.count = (rows @ self._centres.T).argmax(axis=1), len(self._centres)
        else:
            self.kind = "label"
            row_labels = problem.row_labels
            self.count = int(max(problem.pool_labels.max(), row_labels.max())) + 1
        self.row_shares: Array = np.bincount(row_labels, minlength=self.count) / len(row_labels)
        self._origin = rows.mean(axis=0)
        self._directions = _directions(rows - self._origin, row_labels[:SAMPLE_ROWS], self.count)
        labels, alignment = self._placed(sorted({e for subset in sample for e in subset}))
        counts = np.bincount(labels, minlength=self.count)
        self._usual = np.bincount(labels, alignment, self.count) / np.maximum(counts, 1)
        self._known: dict[Subset, _Raw] = {}
        raw = self._stacked(sample)
        measures = np.column_stack([raw.balance, raw.typicality])
        self._mean, self._scale = measures.mean(axis=0), _scale(measures.std(axis=0))
        spread = self._label_columns(raw.shares.std(axis=0), raw.last.std(axis=0))
        self._label_scale = _scale(np.array(np.linalg.norm(spread)))

    def describe(self, subsets: Sequence[Subset]) -> Described:
        raw = self._stacked(subsets)
        standard = (np.column_stack([raw.balance, raw.typicality]) - self._mean) / self._scale
        balance, typicality = standard.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).T
        labels = self._label_columns(raw.shares, raw.last) / self._label_scale
        return Described(raw.shares, raw.last, labels, balance, typicality)

    def _stacked(self, subsets: Sequence[Subset]) -> _Raw:
        """Only the subsets last asked about are remembered: most are asked about again."""
        known = self._known
        self._known = {s: known[s] if s in known else self._raw(s) for s in subsets}
        return _Raw(*map(np.array, zip(*(self._known[s] for s in subsets), strict=True)))

    def _label_columns(self, shares: Array, last: Array) -> Array:
        return np.hstack([shares * self._problem.search.subset_size, last])

    def _placed(self, exemplars: list[int]) -> tuple[Labels, Array]:
        """Each exemplar's label, and how far it lies toward the validation rows of that label."""
        vectors = self._problem.pool_vectors[exemplars]
        if self._problem.pool_labels is None:
            labels = (vectors @ self._centres.T).argmax(axis=1)
        else:
            labels = self._problem.pool_labels[exemplars]
        return labels, ((vectors - self._origin) * self._directions[labels]).sum(axis=1)

    def _raw(self, subset: Subset) -> _Raw:
        labels, alignment = self._placed(list(subset))
        shares = np.bincount(labels, minlength=self.count) / len(subset)
        balance = -((shares - self.row_shares) ** 2).sum()
        typicality = (alignment - self._usual[labels]).mean()
        last = (np.arange(self.count) == labels[-1]).astype(np.float64)
        return _Raw(shares, last, balance, typicality)


def exemplar_overlap(subsets: Sequence[Subset]) -> Array:
    """x_aᵀx_b over the exemplars' own features, which are 1/√k in a subset of k."""
    sizes = np.array([len(subset) for subset in subsets], dtype=np.int64)
    exemplars = [exemplar for subset in subsets for exemplar in subset]
    _, columns, counts = np.unique(exemplars, return_inverse=True, return_counts=True)
    # In a large pool most exemplars are in one arm only, and add to the diagonal alone.
    shared = counts[columns] > 1
    members = np.zeros((len(subsets), np.count_nonzero(counts > 1)))
    owners = np.repeat(np.arange(len(subsets)), sizes)
    members[owners[shared], np.cumsum(counts > 1)[columns[shared]] - 1] = 1
    overlap: Array = members @ members.T / np.sqrt(np.outer(sizes, sizes))
    np.fill_diagonal(overlap, 1)
    return overlap
