"""What is worked out from the whole pool's sums must be what a fit of its own would give."""

import numpy as np
import pytest

from app.retrieval import fit
from app.retrieval.fit import Regression
from app.retrieval.tfidf import TfIdf
from casebook.retrieval.terms import terms
from tests.retrieval.test_ranker import TOPICS, topical, unit_vectors
from tests.support.classifying import classify

SIZE = 90
INPUTS = topical("Latin", SIZE // 2) * 2
"""Each comes twice: a term that left the index with its row would rescale that row's query."""
ANSWERS, VECTORS = TOPICS["Latin"] * (SIZE // 3), unit_vectors(SIZE)


def regression(answers=ANSWERS):
    return Regression(INPUTS, answers, VECTORS, np.arange(SIZE), has_labels=True)


def guess(ranker, kept, row):
    return ranker.match(INPUTS[row], VECTORS[kept] @ VECTORS[row]).guess


@pytest.mark.parametrize("seed", range(5))
def test_a_folds_answers_leave_no_trace_in_its_ranker(seed):
    rng = np.random.default_rng(seed)
    fold = rng.choice(SIZE, 18, replace=False).tolist()
    changed = [rng.choice(ANSWERS) if n in fold else each for n, each in enumerate(ANSWERS)]

    ours, theirs = (regression(each).ranker(fold) for each in (ANSWERS, changed))

    assert np.abs(regression().ranker().weights - regression(changed).ranker().weights).max() > 0.1
    assert ours.weights == pytest.approx(theirs.weights, abs=1e-3)
    assert ours.bias == pytest.approx(theirs.bias, abs=1e-3)


def test_a_folds_ranker_speaks_of_the_pool_without_the_fold(monkeypatch):
    monkeypatch.setattr(fit, "_MOST_LANDMARKS", 45)
    monkeypatch.setattr(fit, "_MOST_ROWS", 70)
    monkeypatch.setattr(fit, "_CHUNK_ROWS", 16)
    fold, kept = list(range(1, 20)), [0, *range(20, SIZE)]
    answers = [ANSWERS[0], "only in the fold", *ANSWERS[2:]]

    ranker = regression(answers).ranker(fold)

    its_answers = [ANSWERS[n] for n in kept]
    found = [classify(ranker, INPUTS[n], VECTORS[kept] @ VECTORS[n], its_answers) for n in fold]
    assert np.mean([ANSWERS[n] == label for n, label in zip(fold, found, strict=True)]) >= 0.9
    assert len(ranker.answers.vocabulary) == ranker.weights.shape[1] == 3


@pytest.mark.parametrize("row", [0, 31, 89])
def test_a_left_out_guess_is_that_of_a_ranker_without_the_row(row):
    whole, kept = regression(), [n for n in range(SIZE) if n != row]
    without = whole.ranker([row])

    [left_out] = whole.left_out_guesser()(np.array([row]))

    assert left_out == pytest.approx(guess(without, kept, row), abs=1e-3)
    assert np.abs(left_out - guess(whole.ranker(), list(range(SIZE)), row)).max() > 0.02


def test_a_text_is_as_like_itself_in_the_index_as_any_can_be():
    texts = [*INPUTS, "twice twice twice once"]
    index = TfIdf.of(map(terms, texts), len(texts)).index(np.arange(len(texts)))

    for position, text in enumerate(texts):
        cosines = index.cosines(terms(text), len(texts))
        assert cosines[position] == pytest.approx(1) == cosines.max()
