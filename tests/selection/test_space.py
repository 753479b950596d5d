import math
import random
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.selection.space import Space


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 2**63 - 1))
def test_every_subset_is_drawn_exactly_once(pool, shots, seed):
    space = Space(pool, shots, None, seed)
    drawn = [tuple(sorted(space.draw())) for _ in range(space.size)]
    assert sorted(drawn) == list(combinations(range(pool), shots))
    assert space.left == 0


def test_candidates_keep_their_order_and_repeats_count_once():
    space = Space(9, 5, [[2, 1], [1, 2], [2, 1], [7]], seed=0)
    assert sorted(space.draw() for _ in range(space.size)) == [(1, 2), (2, 1), (7,)]


def test_draws_from_a_huge_space_are_even_in_every_position():
    space = Space(500_000, 32, None, seed=1)
    subsets = [space.draw() for _ in range(200)]
    assert {len(set(subset)) for subset in subsets} == {32}
    for position in (0, -1):
        quarters = Counter(subset[position] * 4 // 500_000 for subset in subsets)
        assert all(30 < quarters[quarter] < 70 for quarter in range(4))


@pytest.mark.parametrize(
    ("pool", "shots"), [(9, 1), (40, 5), (257, 256), (900, 256), (500_000, 256)]
)
def test_a_rank_gives_the_one_subset_that_has_it(pool, shots):
    space, rng = Space(pool, shots, None, 0), random.Random(0)
    for rank in [0, 1, space.size - 1, *(rng.randrange(space.size) for _ in range(5))]:
        subset = space._combination(rank)
        assert subset == sorted(set(subset), reverse=True)
        assert (len(subset), subset[0] < pool) == (shots, True)
        assert sum(math.comb(row, shots - n) for n, row in enumerate(subset)) == rank
