"""Sets of numbers that can be joined: union-find."""

from collections.abc import Hashable, Iterable
from math import inf


class DisjointSets:
    def __init__(self, count: int) -> None:
        self._parents = list(range(count))
        self._sizes = [1] * count

    def find(self, member: int) -> int:
        """The member that stands for its set."""
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    def can_join(self, one: int, other: int, most: float) -> bool:
        """Whether they are in two sets, with at most so many members together."""
        one, other = self.find(one), self.find(other)
        return one != other and self._sizes[one] + self._sizes[other] <= most

    def join(self, one: int, other: int, most: float = inf) -> None:
        if self.can_join(one, other, most):
            first, second = sorted((self.find(one), self.find(other)))
            self._parents[second] = first
            self._sizes[first] += self._sizes[second]

    def join_equal(self, keys: Iterable[Hashable]) -> None:
        """Joins the members that have the same key. An empty text joins none."""
        first: dict[Hashable, int] = {}
        for member, key in enumerate(keys):
            if key != "" and first.setdefault(key, member) != member:
                self.join(first[key], member)
