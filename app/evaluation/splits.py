"""Seeded, stratified orders, from which every split is a prefix."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

_FOLDS = 5
_COMMON_TO_OTHERS, _FEWEST_COMMON = 3, 6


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
    groups: Mapping[int, int]
    """By row number. A group's rows give one another's answers away."""
    labels: Sequence[Hashable]
    """For every row. All the same where answers are not labels."""


class Splitter:
    """Deals rows out so that no group is in two parts. What is never dealt is the pool.

    A part that is split off has one row of each of its groups, so its rows are independent.
    """

    def __init__(
        self, dataset: Rows, pinned: Collection[int], seed: int, excluded: Collection[int] = ()
    ) -> None:
        """`pinned` rows must stay in the pool. `excluded` ones stay out, and move no other row."""
        self._allowed = sorted({*dataset.usable, *pinned} - set(excluded))
        self._dataset = dataset
        self._seed = seed
        self._pinned = {dataset.groups[row] for row in pinned}
        self._taken = set(self._pinned)
        self._set_aside: set[int] = set()

    def free(self) -> int:
        """How many rows `split_off` could still give."""
        return len({self._dataset.groups[row] for row in self._dataset.usable} - self._taken)

    def set_aside(self, rows: Rows) -> list[int]:
        """Those of the caller's own rows whose groups no part has yet, in stratified order."""
        free = [row for row in rows.usable if rows.groups[row] not in self._taken]
        self._set_aside |= {rows.groups[row] for row in free}
        self._taken |= self._set_aside
        return in_order(free, rows.labels, self._seed)

    def split_off(self, count: int, label_share: float | None = None) -> list[int]:
        """Splits off up to `count` rows, in stratified order.

        A label's last row goes only if it must. They hold the labels in proportion or, given a
        `label_share`, as evenly as they can with that share of each label's rows.
        """
        return self._take(self._choose(self._dataset.usable, count, label_share))

    def draw(self, count: int) -> list[int]:
        """Rows that are to be the only exemplars, with every label among them if they can."""
        labels, order = self._dataset.labels, self._one_of_each_group(self._allowed)
        firsts = {labels[row]: row for row in reversed(order)}.values()
        chosen = set(sorted(order, key=set(firsts).__contains__, reverse=True)[:count])
        return self._take([row for row in order if row in chosen])

    def rows_to_cross_fit(self, count: int, label_share: float | None = None) -> list[int]:
        """Like `split_off`, for rows that stay in the pool."""
        return self._choose(self._allowed, count, label_share)

    def pool(self) -> list[int]:
        gone = self._taken - self._pinned
        return [row for row in self._allowed if self._dataset.groups[row] not in gone]

    def servable(self) -> list[int]:
        """The pool, with the groups that were split off it."""
        return [row for row in self._allowed if self._dataset.groups[row] not in self._set_aside]

    def relatives(self, rows: Sequence[int]) -> dict[int, list[int]]:
        """For those of `rows` that have any, the other rows of their group."""
        groups, found = self._dataset.groups, defaultdict(list)
        row_of = {groups[row]: row for row in rows}
        for other in self._allowed:
            if (row := row_of.get(groups[other], other)) != other:
                found[row].append(other)
        return dict(found)

    def _take(self, rows: list[int]) -> list[int]:
        self._taken.update(self._dataset.groups[row] for row in rows)
        return rows

    def _choose(self, among: Sequence[int], count: int, label_share: float | None) -> list[int]:
        labels = self._dataset.labels
        if label_share is None:
            order = self._one_of_each_group(among)
            sizes = Counter(labels[row] for row in order)
            quotas = {label: size - 1 for label, size in sizes.items()}
        else:
            order = self._one_of_each_group_evenly(among)
            quotas = _even_quotas(Counter(labels[row] for row in order), count, label_share)
        within, beyond = [], []
        for row in order:
            if quotas[labels[row]]:
                quotas[labels[row]] -= 1
                within.append(row)
            else:
                beyond.append(row)
        last_of = {labels[row]: row for row in beyond}
        beyond.sort(key=set(last_of.values()).__contains__)
        chosen, first = (within + beyond)[:count], order[:count]
        return first if set(chosen) == set(first) else in_order(chosen, labels, self._seed)

    def _one_of_each_group(self, among: Sequence[int]) -> list[int]:
        """A random row of each free group, in stratified order."""
        chosen = [rows[-1] for rows in self._shuffled_groups(among)]
        return in_order(sorted(chosen), self._dataset.labels, self._seed)

    def _one_of_each_group_evenly(self, among: Sequence[int]) -> list[int]:
        """Like `_one_of_each_group`, but each group gives the label that the fewest have given.

        A random row would seldom have a rare label, however many groups hold one.
        """
        labels, chosen = self._dataset.labels, []
        sizes, given = Counter(labels[row] for row in among), Counter[Hashable]()
        for rows in self._shuffled_groups(among):
            row_of = {labels[row]: row for row in rows}
            label = min(row_of, key=lambda label: (given[label], sizes[label]))
            given[label] += 1
            chosen.append(row_of[label])
        return in_order(sorted(chosen), labels, self._seed)

    def _shuffled_groups(self, among: Sequence[int]) -> list[list[int]]:
        """The rows of each free group."""
        members = defaultdict(list)
        for row in np.random.default_rng([self._seed, 1]).permutation(among).tolist():
            members[self._dataset.groups[row]].append(row)
        return [rows for group, rows in members.items() if group not in self._taken]


def in_order(rows: Sequence[int], labels: Sequence[Hashable], seed: int) -> list[int]:
    """The rows in stratified order. `labels` are by row number."""
    order = stratified_order([labels[row] for row in rows], np.random.default_rng(seed))
    return [rows[at] for at in order]


def _even_quotas(sizes: Counter[Hashable], count: int, share: float) -> dict[Hashable, int]:
    """How many of `count` rows each label gives: as many as the others, up to its `share`."""
    # A part that is a larger share of all the rows may be that of each label's.
    needed = count / max(sizes.total(), 1)
    quotas = {}
    for left, (label, size) in zip(
        range(len(sizes), 0, -1), sizes.most_common()[::-1], strict=True
    ):
        most = size if left == 1 else round(max(share, needed) * size)
        quotas[label] = min(most, size if share == 1 else size - 1, count // left)
        count -= quotas[label]
    return quotas


def with_fewer_common(rows: Sequence[int], labels: Sequence[Hashable], seed: int) -> list[int]:
    """Drops rows of the commonest label until it has three quarters of them, or only a few."""
    if not rows:
        return []
    [(commonest, count)] = Counter(labels[row] for row in rows).most_common(1)
    most = max(_COMMON_TO_OTHERS * (len(rows) - count), _FEWEST_COMMON)
    dropped = set([row for row in rows if labels[row] == commonest][most:])
    return in_order([row for row in rows if row not in dropped], labels, seed)


def folds(
    rows: Sequence[int], pool_size: int, relatives: Mapping[int, Sequence[int]]
) -> list[Sequence[int]]:
    """Runs of `rows`, so short that the pool is nearly whole without one and its relatives."""
    withheld = len(rows) + sum(len(relatives.get(row, ())) for row in rows)
    count = min(ceil(withheld / max(1, pool_size // _FOLDS)), len(rows))
    return [rows[n * len(rows) // count : (n + 1) * len(rows) // count] for n in range(count)]
