import json
from pathlib import Path

import numpy as np
import pytest

from app.retrieval import fit
from app.retrieval.fit import Regression
from casebook.errors import Conflict
from casebook.retrieval import ranker as ranker_module
from casebook.retrieval.ranker import Ranker
from tests.support.classifying import classify

STORED = Path(__file__).parent / "rankers"
TOPICS = {
    "Latin": ["refund", "parcel", "password"],
    "Chinese": ["退款", "包裹", "密码"],
    "Thai": ["คืนเงิน", "พัสดุ", "รหัสผ่าน"],
    "Arabic": ["استرداد", "طرد", "كلمة"],
    "Hindi": ["वापसी", "पार्सल", "पासवर्ड"],
    "emoji": ["💸", "📦", "🔑"],
}


def unit_vectors(count, seed=0):
    vectors = np.random.default_rng(seed).standard_normal((count, 64), dtype=np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def fitted(inputs, answers, has_labels=True):
    """The embeddings are noise, so whatever is learnt is learnt from the words."""
    vectors = unit_vectors(len(inputs))
    regression = Regression(inputs, answers, vectors, np.arange(len(inputs)), has_labels)
    return regression.ranker(), vectors


def topical(script, count):
    """Each input holds its topic's word among fillers, with no spaces where a script has none."""
    rng, gap = np.random.default_rng(1), "" if script in ("Chinese", "Thai", "emoji") else " "
    fillers = (
        list("的一是不了人我在有他这为之大来以个中上们") if not gap else list("abcdefghijklmnop")
    )
    return [
        gap.join(rng.permutation([TOPICS[script][n % 3], *rng.choice(fillers, 3)]))
        for n in range(count)
    ]


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("script", TOPICS)
def test_rows_with_the_inputs_answer_come_first_in_any_script(script, has_labels):
    inputs = topical(script, 120)
    answers = [f"do({['pay back', 'send again', 'reset'][n % 3]})" for n in range(120)]
    ranker, vectors = fitted(inputs[:90], answers[:90], has_labels)

    found = [
        answers[int(ranker.match(text, vectors @ query).learned.argmax())]
        for text, query in zip(inputs[90:], unit_vectors(30, seed=2), strict=True)
    ]

    assert ranker.has_signal
    assert np.mean(np.array(found) == answers[90:]) >= 0.9


def test_a_pool_too_large_for_every_row_to_be_a_landmark_still_learns_a_rare_label(monkeypatch):
    monkeypatch.setattr(fit, "_MOST_LANDMARKS", 24)
    monkeypatch.setattr(fit, "_MOST_ROWS", 200)
    inputs = [*topical("Latin", 600), *(f"lawyer {n}" for n in range(6))]
    answers = [*(TOPICS["Latin"] * 200), *["legal"] * 6]
    ranker, vectors = fitted(inputs, answers)

    cosines = vectors @ unit_vectors(1, seed=2)[0]

    assert classify(ranker, "a parcel", cosines, answers) == "parcel"
    assert classify(ranker, "lawyer", cosines, answers) == "legal"


def test_labels_that_the_inputs_say_nothing_of_are_not_guessed():
    inputs = topical("Latin", 200)
    draws = [np.random.default_rng(seed).choice(list("ABCD"), 200).tolist() for seed in range(10)]

    rankers = [fitted(inputs, answers) for answers in draws]

    assert sum(ranker.has_signal for ranker, _ in rankers) <= 2
    ranker, vectors = next(each for each in rankers if not each[0].has_signal)
    match = ranker.match("refund", vectors @ vectors[0])
    assert np.array_equal(match.learned, match.hybrid)


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize(
    ("inputs", "answers"),
    [
        (["a b", "b c", "c d"], ["same"] * 3),
        (["a b", "b c", "c d"], ["x", "x", "rare"]),
        (["alone"], ["x"]),
        (list("abcdefghij"), list("0123456789")),
        (["???", "!!!", "___", "…"], ["x", "y", "x", "y"]),
        (["_", "__"], ["_", "__"]),
        (["same"] * 40, ["x", "y"] * 20),
    ],
)
def test_no_pool_fails_to_fit(inputs, answers, has_labels):
    ranker, vectors = fitted(inputs, answers, has_labels)

    for text in ("", "never seen", inputs[0]):
        match = ranker.match(text, vectors @ vectors[0])
        for scores in (match.hybrid, match.learned):
            assert scores.shape == (len(inputs),) and np.isfinite(scores).all()
        if has_labels:
            assert classify(ranker, text, vectors @ vectors[0], answers) in answers


@pytest.mark.parametrize("name", ["1-labels", "1-text", "3-labels"])
def test_a_stored_ranker_ranks_as_it_did(name):
    """These files are never written again."""
    ranker = Ranker.from_bytes((STORED / f"{name}.npz").read_bytes())

    for case in json.loads((STORED / f"{name}.json").read_text(encoding="utf-8")):
        match = ranker.match(case["text"], np.float32(case["cosines"]))
        assert match.hybrid == pytest.approx(case["hybrid"], abs=1e-2)
        assert match.learned == pytest.approx(case["learned"], abs=1e-2)


def test_a_stored_classifier_has_the_opinions_that_it_had():
    ranker = Ranker.from_bytes((STORED / "3-labels.npz").read_bytes())

    for case in json.loads((STORED / "3-labels.json").read_text(encoding="utf-8")):
        opinion = ranker.match(case["text"], np.float32(case["cosines"])).opinion("abc", "rows")
        assert opinion.log_chances == pytest.approx(case["log_chances"], abs=1e-2)
        assert opinion.is_familiar == case["is_familiar"]


def test_a_ranker_from_a_newer_release_is_refused(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(ranker_module, "VERSION", 99)
        stored = fitted(["a", "b"], ["x", "y"])[0].to_bytes()

    with pytest.raises(Conflict, match="newer release"):
        Ranker.from_bytes(stored)
