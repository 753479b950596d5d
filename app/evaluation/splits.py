"""Seeded, stratified orders, from which every split is a prefix."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

_FOLDS = 5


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


@dataclass(frozen=True)
class Rows:
    """A dataset, as far as splitting it goes."""

    usable: Sequence[int]
    inputs: Sequence[str]
    """For every row, a key that is equal for equal inputs."""
    labels: Sequence[Hashable]
    """For every row. All the same where answers are not labels."""


class Splitter:
    """Deals rows out so that no input is in two parts. What is never dealt is the pool."""

    def __init__(
        self, dataset: Rows, pinned: Collection[int], seed: int, excluded: Collection[int] = ()
    ) -> None:
        """`pinned` rows must stay in the pool. `excluded` ones stay out, and move no other row."""
        self._allowed = [row for row in dataset.usable if row not in excluded]
        self._dataset = dataset
        self._pinned = pinned
        self._seed = seed
        self._taken = {dataset.inputs[row] for row in pinned}

    def free(self) -> int:
        """How many rows `split_off` could still give."""
        return len({self._dataset.inputs[row] for row in self._dataset.usable} - self._taken)

    def split_off(self, count: int) -> list[int]:
        return self.take(self._dataset, count)

    def draw(self, count: int) -> list[int]:
        """Like `split_off`, for rows that are to be exemplars."""
        return self.take(replace(self._dataset, usable=self._allowed), count)

    def take(self, rows: Rows, count: int | None = None) -> list[int]:
        """Up to `count` rows whose inputs no part has yet, in stratified order."""
        dealt: list[int] = []
        for row in self._in_order(rows, rows.usable):
            if len(dealt) == count:
                break
            if (key := rows.inputs[row]) not in self._taken:
                self._taken.add(key)
                dealt.append(row)
        return dealt

    def rows_to_cross_fit(self, count: int) -> list[int]:
        """Up to `count` pool rows to score on, which stay in the pool. No other has their input."""
        dataset, repeats = self._dataset, Counter(self._dataset.inputs)
        single = [row for row in self._allowed if repeats[dataset.inputs[row]] == 1]
        return self._in_order(dataset, single)[:count]

    def pool(self) -> list[int]:
        rest = (row for row in self._allowed if self._dataset.inputs[row] not in self._taken)
        return sorted([*self._pinned, *rest])

    def _in_order(self, rows: Rows, among: Sequence[int]) -> list[int]:
        free = [row for row in among if rows.inputs[row] not in self._taken]
        rng = np.random.default_rng(self._seed)
        return [free[at] for at in stratified_order([rows.labels[row] for row in free], rng)]


def folds(rows: Sequence[int], pool_size: int) -> list[Sequence[int]]:
    """Runs of `rows`, each so short that the pool without it is nearly the whole pool."""
    size = max(1, pool_size // _FOLDS)
    count = -(-len(rows) // size)
    return [rows[n * len(rows) // count : (n + 1) * len(rows) // count] for n in range(count)]
