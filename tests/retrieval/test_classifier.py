"""The classifier's chances, what it takes for familiar, and the settings that it chooses."""

from dataclasses import replace
from string import digits

import numpy as np
import pytest

from app.retrieval import sampling
from app.retrieval.calibrate import calibrate
from app.retrieval.fit import USUAL, Regression
from app.retrieval.sampling import sample_groups
from app.retrieval.tuning import tune
from casebook.answering.joining import joined
from casebook.retrieval.calibration import Calibration, Traits
from casebook.retrieval.ranker import Ranker
from casebook.retrieval.terms import OPENING_TOKENS, terms
from casebook.schemas.cascade import Join
from tests.retrieval.test_ranker import TOPICS, topical, unit_vectors


class Classifier:
    """Fitted as a job's is, and read back from what would be stored."""

    def __init__(self, texts, labels, vectors, groups=None):
        groups = list(range(len(texts))) if groups is None else groups
        data = (texts, labels, vectors, np.arange(len(texts)))
        self.tuning = tune(*data, groups, OPENING_TOKENS)
        regression = Regression(*data, True, tuning=self.tuning)
        self.fitted = replace(regression.ranker(), calibration=calibrate(regression, groups))
        self.ranker, self._vectors = Ranker.from_bytes(self.fitted.to_bytes()), vectors
        self._labels = [labels[position] for position in self.ranker.label_positions]

    def opinions(self, texts, vectors, average="rows"):
        return [
            self.ranker.match(text, self._vectors @ vector).opinion(self._labels, average)
            for text, vector in zip(texts, vectors, strict=True)
        ]


def clustered(count, kinds, noise, seed, shares=None):
    """Rows whose embedding is their label's plus noise, and whose words say nothing."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(kinds, count, p=shares)
    vectors = unit_vectors(kinds, seed=99)[labels] + noise * unit_vectors(count, seed + 100)
    texts = [" ".join(map(str, words)) for words in rng.integers(200, size=(count, 6))]
    return texts, list(map(str, labels)), vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def calibration_error(opinions, labels):
    confidences = np.array([each.confidence for each in opinions])
    gaps = confidences - [each.label == label for each, label in zip(opinions, labels, strict=True)]
    return np.abs(np.bincount((5 * confidences).astype(int).clip(max=4), gaps)).sum() / len(gaps)


@pytest.mark.parametrize(("kinds", "noise"), [(2, 7), (6, 4), (77, 2)])
def test_confidence_is_the_chance_of_being_right(kinds, noise):
    texts, labels, vectors = clustered(1500, kinds, noise, seed=1)

    opinions = Classifier(*clustered(600, kinds, noise, seed=0)).opinions(texts, vectors)

    assert 0.5 < np.mean([each.confidence for each in opinions]) < 0.92
    assert calibration_error(opinions, labels) <= 0.05
    assert 0.93 <= np.mean([each.is_familiar for each in opinions]) < 1


def test_copies_flatter_neither_the_chances_nor_what_is_familiar():
    texts, labels, vectors = clustered(150, 4, 6, seed=0)
    copied = (texts * 3, labels * 3, np.tile(vectors, (3, 1)))
    texts, labels, vectors = clustered(600, 4, 6, seed=1)

    both = Classifier(*copied, groups=list(range(150)) * 3), Classifier(*copied)
    grouped, flattered = (each.opinions(texts, vectors) for each in both)

    assert calibration_error(grouped, labels) < 0.1
    steepness = [e.ranker.calibration.sharpness + 2 * e.ranker.calibration.bend for e in both]
    assert 2 * steepness[0] < steepness[1]
    assert np.mean([each.is_familiar for each in grouped]) > 0.9
    assert np.mean([each.is_familiar for each in flattered]) < 0.1


@pytest.mark.parametrize("most_drawn", [100, 4])
def test_a_group_is_guessed_and_compared_as_by_a_ranker_without_it(monkeypatch, most_drawn):
    monkeypatch.setattr(sampling, "_MOST_DRAWN", most_drawn)
    # Each text is in two groups, so that no term leaves the index with its row.
    texts, vectors, at = topical("Latin", 45) * 2, unit_vectors(90), np.arange(90)
    regression, groups = Regression(texts, TOPICS["Latin"] * 30, vectors, at, True), at // 9
    sample = sample_groups(at, groups.tolist(), 12)

    guesses, traits = [], []
    for group in sample:
        without, kept = regression.ranker(group.rows.tolist()), np.delete(vectors, group.rows, 0)
        for row in group.drawn:
            guesses.append(without.match(texts[row], kept @ vectors[row]).guess)
            counts = without.inputs.texts_with(terms(texts[row]))
            traits.append(Traits.of(kept @ vectors[row], counts))

    assert {len(group.drawn) for group in sample} == {min(most_drawn, 9)}
    assert regression.guesses_without(sample) == pytest.approx(np.array(guesses), abs=2e-3)
    found = list(regression.traits_without(sample, groups))
    assert np.array(found) == pytest.approx(np.array(traits), abs=1e-5)


def test_with_no_signal_the_chances_are_near_the_labels_shares():
    pool = clustered(400, 3, 1000, 0, [0.7, 0.2, 0.1])
    shares = [pool[1].count(label) / 400 for label in "012"]
    texts, _, vectors = clustered(50, 3, 1000, seed=1)

    opinions = Classifier(*pool).opinions(texts, vectors)

    chances = [np.exp(each.log_chances[np.argsort(each.labels)]) for each in opinions]
    assert np.abs(np.array(chances) - shares).mean(axis=0).max() <= 0.05


def test_averaging_by_label_finds_more_of_a_rare_label():
    classifier = Classifier(*clustered(400, 2, 6, 0, [0.9, 0.1]))
    texts, _, vectors = clustered(200, 2, 6, 1, [0, 1])

    by_rows, by_labels = (
        np.mean([each.label == "1" for each in classifier.opinions(texts, vectors, average)])
        for average in ("rows", "labels")
    )

    assert by_labels > by_rows + 0.2


@pytest.mark.parametrize(
    ("labels", "groups"),
    [("a", [0]), ("a" * 10, None), ("ab" * 5, None), ("abcdefghij", None), ("ab" * 5, [0, 1] * 5)],
)
def test_a_tiny_pool_has_an_opinion_and_is_not_sure_of_noise(labels, groups):
    texts, _, vectors = clustered(len(labels), 1, 1000, seed=0)
    classifier = Classifier(texts, list(labels), vectors, groups)

    for each in classifier.opinions(["", "never seen"], unit_vectors(2, seed=5)):
        assert each.label in labels and np.exp(each.log_chances).sum() == pytest.approx(1)
        assert each.confidence < 0.8 or len(set(labels)) == 1


@pytest.mark.parametrize("labels", ["abcdefghij", "aabcdefghi", "abcdefghijklmnopqrstuvwxyz"])
def test_a_pool_with_about_one_row_of_each_label_knows_its_own_rows(labels):
    texts, _, vectors = clustered(len(labels), 1, 1000, seed=0)

    opinions = Classifier(texts, list(labels), vectors).opinions(texts, vectors)

    assert [each.label for each in opinions] == list(labels)


def test_a_pool_of_one_group_finds_nothing_familiar():
    texts, labels, vectors = clustered(40, 2, 1, seed=0)

    opinions = Classifier(texts, labels, vectors, groups=[7] * 40).opinions(texts, vectors)

    assert not any(each.is_familiar for each in opinions)


def test_words_count_for_more_only_where_they_tell_the_label():
    by_words = Classifier(topical("Latin", 150), TOPICS["Latin"] * 50, unit_vectors(150))
    by_meaning = Classifier(*clustered(150, 6, 3, seed=0))

    assert by_meaning.tuning.word_share < USUAL.word_share < by_words.tuning.word_share
    assert by_words.ranker.word_share == by_words.tuning.word_share
    assert by_words.ranker.calibration == by_words.fitted.calibration


@pytest.mark.parametrize("differs", ["meaning", "words", "length"])
def test_inputs_that_differ_from_the_pool_in_any_one_way_are_unfamiliar(differs):
    classifier = Classifier(*clustered(300, 3, 1, seed=0))
    texts, _, vectors = clustered(100, 3, 1, seed=1)
    others = {
        "meaning": (texts, unit_vectors(100, seed=3)),
        "words": ([text.translate(str.maketrans(digits, "abcdefghij")) for text in texts], vectors),
        "length": ([" ".join([text] * 8) for text in texts], vectors),
    }

    assert np.mean([each.is_familiar for each in classifier.opinions(texts, vectors)]) >= 0.9
    assert np.mean([each.is_familiar for each in classifier.opinions(*others[differs])]) <= 0.1


def test_far_from_the_pool_it_keeps_its_label_and_yields_to_the_model():
    calibration = Calibration(sharpness=8, share_weight=0, least_nearness=0.5)
    guess, shares = np.float32([0.9, 0.1, 0]), np.log(np.full(3, 1 / 3))

    near, edge, far = (
        calibration.opinion("abc", guess, shares, Traits(cosine, 0, 0, 0), "rows")
        for cosine in (0.6, 0.49, 0.2)
    )

    assert near.label == edge.label == far.label == "a"
    assert near.confidence > edge.confidence > 0.95 > 0.55 > far.confidence
    assert [joined(Join(), each, "b").label for each in (near, edge, far)] == ["a", "a", "b"]
