from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evaluation.splits import Rows, Splitter, folds, stratified_order

seeded = settings(derandomize=True, database=None, deadline=None)


def rows(groups, labels=None):
    labels = labels or [group % 3 for group in groups]
    return Rows(range(len(groups)), dict(enumerate(groups)), labels)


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
def test_no_group_is_in_two_parts(in_dataset, in_holdout, count):
    splitter = Splitter(rows(in_dataset), pinned={0}, seed=0)

    holdout = {in_holdout[row] for row in splitter.set_aside(rows(in_holdout))}
    free = splitter.free()
    validation = [in_dataset[row] for row in splitter.split_off(count)]
    pool = {in_dataset[row] for row in splitter.pool()}

    assert len(validation) == min(count, free)
    assert 0 in splitter.pool()
    assert sorted([*holdout, *validation, *pool]) == sorted({*in_dataset, *in_holdout})
    assert {in_dataset[row] for row in splitter.servable()} == {*pool, *validation}


@seeded
@given(st.lists(st.integers(0, 20), min_size=1, max_size=80), st.sampled_from([None, 1 / 2]))
def test_every_label_keeps_a_row_in_the_pool(labels, label_share):
    splitter = Splitter(rows(range(len(labels)), labels), pinned=(), seed=0)
    spare = len(labels) - len(set(labels))

    dealt = splitter.split_off(spare // 2, label_share)
    dealt += splitter.split_off(spare - spare // 2, label_share)

    assert len(dealt) == spare
    assert {labels[row] for row in splitter.pool()} == set(labels)


def test_an_even_part_leaves_the_pool_its_share_and_has_stratified_prefixes():
    labels = ["ok"] * 1800 + ["spam"] * 160 + ["fraud"] * 40
    splitter = Splitter(rows(range(2000), labels), pinned=(), seed=0)

    part = [labels[row] for row in splitter.split_off(100, 1 / 2)]

    assert Counter(part) == {"ok": 40, "spam": 40, "fraud": 20}
    assert all(abs(part[:size].count("fraud") - size / 5) <= 1.6 for size in range(100))


@seeded
@given(st.integers(0, 999))
def test_even_parts_have_a_rare_label_that_is_spread_over_groups(seed):
    labels = ["ok" if row % 50 else "fraud" for row in range(2000)]
    splitter = Splitter(rows([row // 20 for row in range(2000)], labels), pinned=(), seed=seed)

    parts = [splitter.split_off(33, 1 / 2), splitter.split_off(33, 1 / 2)]
    parts += [splitter.rows_to_cross_fit(500, 1), splitter.pool()]

    for part in parts:
        counts = Counter(labels[row] for row in part)
        # Without groups, the search and the race would each get a quarter of the 40.
        assert min(counts["fraud"], counts["ok"]) >= 10


def test_a_fold_with_its_relatives_leaves_most_of_the_pool():
    relatives = {row: [100 + row] * 9 for row in range(20)}

    assert [len(fold) for fold in folds(range(20), 200, relatives)] == [4] * 5
