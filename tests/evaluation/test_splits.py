from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evaluation.splits import Rows, Splitter, stratified_order

seeded = settings(derandomize=True, database=None, deadline=None)


@seeded
@given(st.lists(st.integers(0, 3), min_size=1, max_size=80), st.integers(0, 99))
def test_every_prefix_holds_the_labels_in_proportion(labels, seed):
    order = stratified_order(sorted(labels), np.random.default_rng(seed))

    assert sorted(order) == list(range(len(labels)))
    totals, seen = Counter(labels), Counter()
    for size, position in enumerate(order, 1):
        seen[sorted(labels)[position]] += 1
        for label, total in totals.items():
            share = total / len(labels)
            assert abs(seen[label] - size * share) <= 1 + len(totals) * share


@seeded
@given(
    st.lists(st.integers(0, 30), min_size=3, max_size=60),
    st.lists(st.integers(20, 40), max_size=20),
    st.integers(0, 20),
)
def test_no_input_is_in_two_parts(in_dataset, in_holdout, count):
    def rows(inputs):
        return Rows(range(len(inputs)), [str(key) for key in inputs], [key % 3 for key in inputs])

    splitter = Splitter(rows(in_dataset), pinned={0}, seed=0)

    holdout = [in_holdout[row] for row in splitter.take(rows(in_holdout))]
    free = splitter.free()
    validation = [in_dataset[row] for row in splitter.split_off(count)]
    pool = {in_dataset[row] for row in splitter.pool()}

    assert len(validation) == min(count, free)
    assert 0 in splitter.pool()
    dealt = [*holdout, *validation, *pool]
    assert sorted(dealt) == sorted({*in_dataset, *in_holdout})
