import pytest

from app.evaluation.advice import RowScores, judge_holdout
from app.evaluation.summary import summarise
from casebook.schemas.result import Holdout


def trial(right):
    return RowScores([1.0] * right + [0.0] * (100 - right))


def judged(same_as=None, classifier=None, **rivals):
    """The chosen prompt scores 70."""
    baselines = {"random": 40, "zero_shot": 30, "knn_pool": 50} | rivals
    trials = {
        name: trial(n) if n is not None else RowScores([None] * 100)
        for name, n in baselines.items()
    }
    scores = judge_holdout(trial(70), trials, None, classifier and trial(classifier).scores)
    return Holdout(**dict(scores), summary=summarise(scores, trials, same_as))


@pytest.mark.parametrize(
    ("rivals", "outcome", "rival", "opening"),
    [
        ({}, "ahead", "knn_pool", "The chosen prompt is ahead"),
        ({"current": 55}, "ahead", "current", "The chosen prompt is ahead"),
        ({"zero_shot": 69}, "level", "zero_shot", "The chosen prompt is level with the prompt"),
        ({"zero_shot": 69, "knn_pool": 72}, "level", "knn_pool", "The chosen prompt is level"),
        ({"zero_shot": 90, "knn_pool": 85}, "behind", "zero_shot", "The chosen prompt is behind"),
        ({"zero_shot": None}, "level", "knn_pool", "The chosen prompt beat plain KNN"),
    ],
)
def test_the_advice_is_against_the_strongest_rival(rivals, outcome, rival, opening):
    holdout = judged(**rivals)

    advice = holdout.advice
    assert (advice.outcome, advice.rival) == (outcome, rival)
    assert (advice.gain, advice.interval) == (
        holdout.baselines[rival].gain,
        holdout.baselines[rival].interval,
    )
    assert holdout.summary.startswith(opening)
    assert holdout.baselines["random"].interval[0] > 0


def test_a_recipe_that_is_a_rival_is_never_ahead_and_is_recommended_as_it_is():
    holdout = judged(knn_pool=70, same_as="knn_pool")

    assert holdout.advice.outcome == "level"
    assert holdout.summary.startswith("Use plain KNN over the pool")
    assert (
        "Use the prompt with no examples instead"
        in judged(knn_pool=70, zero_shot=90, same_as="knn_pool").summary
    )


def test_the_summary_names_a_cheaper_prompt_or_a_classifier_that_does_as_well():
    assert "zero-shot" not in judged().summary and "classifier" not in judged(classifier=60).summary
    assert "zero-shot prompt (69%) does as well" in judged(zero_shot=69).summary
    assert "zero-shot prompt (67%) scores lower, but" in judged(zero_shot=67).summary
    assert "zero-shot prompt (73%) scores higher, but" in judged(zero_shot=73).summary
    assert "zero-shot prompt (90%) does better" in judged(zero_shot=90).summary
    assert "classifier fitted on your rows scored 69%" in judged(classifier=69).summary
