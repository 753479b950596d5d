"""Doubtful labels in small pools, where the guesses are weak."""

import numpy as np
import pytest

from app.models.embeddings import Embedder
from app.retrieval.fit import Regression
from app.retrieval.suspects import find_suspects
from app.settings import Settings
from tests.support.tickets import ALL_ROWS, LABELS

DRAWS = 60


@pytest.fixture(scope="module")
def vectors():
    return Embedder(Settings().embedding_model).embed([row["text"] for row in ALL_ROWS])


def share_warned(vectors, size, swapped):
    """The share of pools in which over 2% of the rows are listed."""
    rng, warned = np.random.default_rng(1), 0
    for _ in range(DRAWS):
        at = rng.choice(len(ALL_ROWS), size, replace=False)
        inputs, labels = ([ALL_ROWS[n][field] for n in at] for field in ("text", "label"))
        labels[:swapped] = [rng.choice([x for x in LABELS if x != y]) for y in labels[:swapped]]
        if len(find_suspects(Regression(inputs, labels, vectors, at, True))) > 0.02 * size:
            warned += 1
    return warned / DRAWS


@pytest.mark.parametrize("size", [30, 50, 80])
def test_a_small_clean_pool_is_seldom_warned_of(vectors, size):
    assert share_warned(vectors, size, swapped=0) <= 0.05


def test_a_small_pool_with_a_tenth_wrong_mostly_is(vectors):
    assert share_warned(vectors, 120, swapped=12) >= 0.7
