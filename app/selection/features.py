"""What `case` knows about a subset before it is scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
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
_NOT_PLACED = -1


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
    """`Described`'s features before scaling."""

    shares: Array
    last: Array
    balance: Array
    typicality: Array


def _scale(deviation: Array) -> Array:
    """The divisor of a feature. It is infinite if the feature never varies, to switch it off."""
    return np.where(deviation > 1e-6, deviation, np.inf)


class Features:
    """Works out subsets' features. Where answers are not labels, clusters of the inputs stand in.

    Only exemplars that are asked about are looked at, so a large pool takes no longer.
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
        self._labels = np.full(len(problem.pool_vectors), _NOT_PLACED)
        self._alignment = np.zeros(len(problem.pool_vectors))
        labels, alignment = self._placed(np.unique(_flattened(sample)[0]))
        counts = np.bincount(labels, minlength=self.count)
        self._usual = np.bincount(labels, alignment, self.count) / np.maximum(counts, 1)
        raw = self._raw(sample)
        measures = np.column_stack([raw.balance, raw.typicality])
        self._mean, self._scale = measures.mean(axis=0), _scale(measures.std(axis=0))
        spread = self._label_columns(raw.shares.std(axis=0), raw.last.std(axis=0))
        self._label_scale = _scale(np.array(np.linalg.norm(spread)))

    def describe(self, subsets: Sequence[Subset]) -> Described:
        raw = self._raw(subsets)
        standard = (np.column_stack([raw.balance, raw.typicality]) - self._mean) / self._scale
        balance, typicality = standard.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).T
        labels = self._label_columns(raw.shares, raw.last) / self._label_scale
        return Described(raw.shares, raw.last, labels, balance, typicality)

    def _label_columns(self, shares: Array, last: Array) -> Array:
        return np.hstack([shares * self._problem.search.subset_size, last])

    def _placed(self, exemplars: Labels) -> tuple[Labels, Array]:
        """Each exemplar's label, and how far it lies toward the validation rows of that label.

        They are worked out once, since most exemplars are asked about again in the next round.
        """
        new = np.unique(exemplars[self._labels[exemplars] == _NOT_PLACED])
        vectors = self._problem.pool_vectors[new]
        if self._problem.pool_labels is None:
            # A matrix product may round by the batch's size, which differs in a restored search.
            labels = np.einsum("ed,cd->ec", vectors, self._centres).argmax(axis=1)
        else:
            labels = self._problem.pool_labels[new]
        self._labels[new] = labels
        self._alignment[new] = ((vectors - self._origin) * self._directions[labels]).sum(axis=1)
        return self._labels[exemplars], self._alignment[exemplars]

    def _raw(self, subsets: Sequence[Subset]) -> _Raw:
        exemplars, owners, sizes = _flattened(subsets)
        labels, alignment = self._placed(exemplars)
        shares = tally(owners, labels, len(subsets), self.count) / sizes[:, None]
        balance = -((shares - self.row_shares) ** 2).sum(axis=1)
        typicality = np.bincount(owners, alignment - self._usual[labels]) / sizes
        last = (np.arange(self.count) == labels[sizes.cumsum() - 1, None]).astype(np.float64)
        return _Raw(shares, last, balance, typicality)


def _flattened(subsets: Sequence[Subset]) -> tuple[Labels, Labels, Labels]:
    """The subsets' exemplars end to end, the subset that each is from, and the subsets' sizes."""
    sizes = np.fromiter(map(len, subsets), np.int64)
    exemplars = np.fromiter(chain.from_iterable(subsets), np.int64)
    return exemplars, np.repeat(np.arange(len(subsets)), sizes), sizes


def tally(owner: Labels, kind: Labels, owners: int, kinds: int) -> Array:
    """Count each (owner, kind), in a table with a row for each owner."""
    counts = np.bincount(owner * kinds + kind, minlength=owners * kinds)
    return counts.reshape(owners, kinds).astype(np.float64)


def exemplar_overlap(subsets: Sequence[Subset]) -> Array:
    """x_aᵀx_b over the exemplars' own features, which are 1/√k in a subset of k."""
    exemplars, owners, sizes = _flattened(subsets)
    _, columns, counts = np.unique(exemplars, return_inverse=True, return_counts=True)
    # In a large pool most exemplars are in one arm only, and add to the diagonal alone.
    shared = counts[columns] > 1
    members = np.zeros((len(subsets), np.count_nonzero(counts > 1)), dtype=np.float32)
    members[owners[shared], np.cumsum(counts > 1)[columns[shared]] - 1] = 1
    overlap: Array = members @ members.T / np.sqrt(np.outer(sizes, sizes))
    np.fill_diagonal(overlap, 1)
    return overlap
