from math import comb

import pytest

from app.evaluation.holdout_scores import HeldOutRows, RowScores, judge_holdout
from app.evaluation.summary import summarise
from casebook.schemas.result import Holdout


def scores(right, rows=100):
    return [None] * rows if right is None else [1.0] * right + [0.0] * (rows - right)


def judged(ours, baselines, served=None, answers=None, **about):
    rivals = {name: RowScores(each, is_served=name == served) for name, each in baselines.items()}
    held_out = HeldOutRows(answers or list(map(str, range(len(ours)))), bool(answers), **about)
    found = judge_holdout(RowScores(ours), rivals, held_out)
    return found and Holdout(**dict(found), summary=summarise(found, rivals))


def beside(served=None, classifier=None, **rivals):
    """The chosen prompt scores 70."""
    baselines = {"random": 40, "zero_shot": 30, "knn_pool": 50} | rivals
    return judged(
        scores(70),
        {name: scores(right) for name, right in baselines.items()},
        served,
        classifier=classifier and RowScores(scores(classifier)),
    )


@pytest.mark.parametrize(
    ("rivals", "outcome", "rival", "opening"),
    [
        ({}, "ahead", "knn_pool", "The chosen prompt is ahead"),
        ({"current": 55}, "ahead", "current", "The chosen prompt is ahead"),
        ({"zero_shot": 69}, "level", "zero_shot", "The chosen prompt is level with the prompt"),
        ({"zero_shot": 69, "knn_pool": 71}, "level", "knn_pool", "The chosen prompt is level"),
        ({"zero_shot": 69, "knn_pool": 72}, "unclear", "knn_pool", "It is unclear"),
        ({"zero_shot": 90, "knn_pool": 85}, "behind", "zero_shot", "The chosen prompt is behind"),
        ({"zero_shot": None}, "unclear", "knn_pool", "It is unclear"),
    ],
)
def test_the_advice_is_against_the_strongest_rival(rivals, outcome, rival, opening):
    holdout = beside(**rivals)

    advice, compared = holdout.advice, holdout.baselines[rival]
    assert (advice.outcome, advice.rival) == (outcome, rival)
    assert (advice.gain, advice.interval) == (compared.gain, compared.interval)
    assert holdout.summary.startswith(opening)
    assert holdout.baselines["random"].interval[0] > 0


@pytest.mark.parametrize(("ours", "theirs", "rows"), [(0, 3, 3), (15, 19, 20), (20, 20, 20)])
def test_a_few_rows_that_leave_room_for_a_loss_are_unclear(ours, theirs, rows):
    holdout = judged(scores(ours, rows), {"current": scores(theirs, rows)})

    assert holdout.advice.outcome == "unclear"
    assert holdout.rows_needed > rows


@pytest.mark.parametrize("rows", range(10, 260, 7))
def test_a_prompt_five_points_worse_is_level_at_most_one_time_in_twenty(rows):
    """The hardest case: the rival is always right, so only our mistakes tell the two apart."""
    level = sum(
        comb(rows, wrong) * 0.05**wrong * 0.95 ** (rows - wrong)
        for wrong in range(10)
        if judged(scores(rows - wrong, rows), {"current": scores(rows, rows)}).advice.outcome
        == "level"
    )

    assert level <= 0.05


def test_a_recipe_that_is_a_rival_is_never_ahead_and_is_recommended_as_it_is():
    holdout = beside(knn_pool=70, served="knn_pool")

    assert holdout.advice.outcome == "level"
    assert holdout.summary.startswith("Use plain KNN over the pool")
    behind = beside(knn_pool=70, zero_shot=90, served="knn_pool")
    assert "Use the prompt with no examples instead" in behind.summary
    few = judged(scores(9, 10), {"knn_pool": scores(9, 10), "random": scores(0, 10)}, "knn_pool")
    assert few.advice.outcome == "level"


def test_the_summary_names_a_cheaper_prompt_or_a_classifier_that_does_as_well():
    assert "zero-shot" not in beside().summary and "classifier" not in beside(classifier=60).summary
    assert "zero-shot prompt (69%) does as well" in beside(zero_shot=69).summary
    assert "zero-shot prompt (67%) scores lower, but" in beside(zero_shot=67).summary
    assert "zero-shot prompt (73%) scores higher, but" in beside(zero_shot=73).summary
    assert "zero-shot prompt (90%) does better" in beside(zero_shot=90).summary
    assert "classifier fitted on your rows scored 69%" in beside(classifier=69).summary


@pytest.mark.parametrize(("right", "outcome"), [(70, "ahead"), (52, "level"), (30, "behind")])
def test_the_rows_needed_are_about_the_advices_rival(right, outcome):
    holdout = judged(scores(right), {"random": scores(10), "current": scores(50)})

    assert (holdout.advice.outcome, holdout.advice.rival) == (outcome, "current")
    assert holdout.baselines["current"].gain == pytest.approx(right / 100 - 0.5)
    assert (holdout.rows_needed is not None) == (outcome == "level")


@pytest.mark.parametrize(
    ("theirs", "settled"),
    [
        ([0, 0, 0, 1, 1, 1, 1, 1, 0, 0], ("ahead", "level")),
        ([0, 1, 1, 1, 0, 1, 1, 1, 0, 0], ("level",)),
        ([0, 1, 1, 1, 1, 1, 1, 1, 0, 0], ("behind",)),
    ],
)
def test_the_rows_needed_do_settle_the_advice(theirs, settled):
    ours = [1, 1, 1, 0, 0, 1, 1, 1, 0, 0]
    few = judged(ours * 4, {"random": theirs * 4})

    times = few.rows_needed // 10 + 1
    assert few.advice.outcome == "unclear"
    assert judged(ours * times, {"random": theirs * times}).advice.outcome in settled


@pytest.mark.parametrize(("average", "score"), [("rows", 0.75), ("labels", 0.5)])
def test_always_giving_the_commonest_answer_is_never_ahead(average, score):
    answers = ["ok"] * 75 + ["fraud"] * 25

    holdout = judged(scores(75), {"random": scores(10)}, answers=answers, average=average)

    assert (holdout.selected.score, holdout.commonest_answer) == (score, score)
    assert holdout.advice.outcome == "unclear"
    assert "no better than always giving the commonest answer" in holdout.summary


def test_an_outage_drops_its_row_and_an_unscored_baseline_drops_only_itself():
    baselines = {"random": [0, None, *[0] * 18], "current": [None] * 20}

    holdout = judged([None, *[1] * 10, *[0] * 9], baselines, answers=list("a" * 11 + "b" * 9))

    assert (holdout.rows, holdout.unscored, holdout.advice.rival) == (18, 2, "random")
    assert holdout.summary.endswith("answered to compare it with your current prompt.")
    assert holdout.selected.recall == {"a": 1, "b": 0}
    assert judged([None] * 20, baselines) is None


def test_under_nine_rows_in_ten_there_is_no_advice():
    holdout = judged([None] * 11 + [1] * 89, {"random": scores(0)})

    assert (holdout.advice, holdout.rows) == (None, 89)
    assert "Only 89 of the 100 rows could be scored, so there is no advice" in holdout.summary
