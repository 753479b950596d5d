"""The subsets that a search may try, drawn in a seeded order without being listed."""

import hashlib
import math
import random

from casebook.schemas.values import Subset

FEISTEL_ROUNDS = 6


class Space:
    """A shuffle of every k-subset of the pool, or of the given candidates.

    The i-th draw depends on the seed and i alone, so no subset comes twice, and the whole random
    state is those two numbers.
    """

    def __init__(
        self, pool: int, shots: int, candidates: list[list[int]] | None, seed: int, drawn: int = 0
    ) -> None:
        self.seed = seed
        self.drawn = drawn
        self._shots = shots
        self._listed = list(dict.fromkeys(map(tuple, candidates or ())))
        self.size = len(self._listed) or math.comb(pool, shots)

    @property
    def left(self) -> int:
        return self.size - self.drawn

    def draw(self) -> Subset:
        self.drawn += 1
        return self.at(self.drawn - 1)

    def at(self, position: int) -> Subset:
        rank = self._shuffled(position)
        if self._listed:
            return self._listed[rank]
        exemplars = self._combination(rank)
        random.Random(f"{self.seed}:{rank}").shuffle(exemplars)
        return tuple(exemplars)

    def _shuffled(self, number: int) -> int:
        """A keyed permutation of range(size): a Feistel network, repeated until it lands inside."""
        bits = (self.size.bit_length() + 1) // 2
        mask = (1 << bits) - 1
        while True:
            left, right = number >> bits, number & mask
            for step in range(FEISTEL_ROUNDS):
                digest = hashlib.shake_128(f"{self.seed}:{step}:{right}".encode())
                left, right = right, left ^ (int.from_bytes(digest.digest(bits // 8 + 1)) & mask)
            number = left << bits | right
            if number < self.size:
                return number

    def _combination(self, rank: int) -> list[int]:
        """The subset c_k > … > c_1 with rank = Σ C(c_i, i)."""
        exemplars = []
        for i in range(self._shots, 0, -1):
            exemplar, count = _largest_within(rank, i)
            rank -= count
            exemplars.append(exemplar)
        return exemplars


def _largest_within(rank: int, size: int) -> tuple[int, int]:
    """The largest c for which C(c, size) is at most `rank`, and that C(c, size).

    It counts up from a close lower bound, since large binomial coefficients are slow to work out.
    """
    if not rank:
        return size - 1, 0
    # C(c, k) ≤ (c − (k − 1) / 2)^k / k!. One less covers any rounding.
    bound = math.exp((math.log(rank) + math.lgamma(size + 1)) / size) + (size - 1) / 2
    largest = max(int(bound) - 1, size)
    count = math.comb(largest, size)
    while (following := count * (largest + 1) // (largest + 1 - size)) <= rank:
        largest, count = largest + 1, following
    return largest, count
