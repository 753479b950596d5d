from math import comb, sqrt

import pytest

from app.evaluation.advice import RowScores, judge_holdout
from app.evaluation.intervals import gain_interval, score_interval
from app.evaluation.summary import summarise
from benchmarks.advice import WORLDS, simulate


def scores(right, rows=100):
    return [1.0] * right + [0.0] * (rows - right)


def judged(ours, baselines, labels=None):
    return judge_holdout(
        RowScores(ours), {name: RowScores(s) for name, s in baselines.items()}, labels
    )


def test_wilsons_interval_matches_a_worked_case():
    assert score_interval(81 / 263, 263) == pytest.approx((0.2535, 0.3682), abs=1e-4)
    assert score_interval(1.0, 10) == pytest.approx((0.6555, 1.0), abs=1e-4)


@pytest.mark.parametrize("rows", [10, 25, 100])
def test_a_scores_interval_covers_every_true_accuracy(rows):
    intervals = [score_interval(right / rows, rows) for right in range(rows + 1)]
    for truth in (percent / 100 for percent in range(1, 100)):
        coverage = sum(
            comb(rows, right) * truth**right * (1 - truth) ** (rows - right)
            for right, (low, high) in enumerate(intervals)
            if low <= truth <= high
        )
        assert coverage >= 0.945, truth


def test_the_gain_interval_is_bonett_and_prices():
    wins, losses, rows = 18, 7, 100
    ours = [1] * wins + [0] * losses + [1] * (rows - wins - losses)
    theirs = [0] * wins + [1] * losses + [1] * (rows - wins - losses)
    p, q = (wins + 1) / (rows + 2), (losses + 1) / (rows + 2)
    half = 1.959964 * sqrt((p + q - (p - q) ** 2) / (rows + 2))

    assert gain_interval(ours, theirs) == pytest.approx((p - q - half, p - q + half))


@pytest.mark.parametrize("name", WORLDS)
def test_advice_and_intervals_keep_their_promise(name):
    world = WORLDS[name]

    rates = simulate(world, rows=100, jobs=1500, seed=1)

    assert rates.ahead <= (0.05 if world.ours == world.theirs else rates.better)
    assert rates.gain_covered >= 0.93
    assert rates.score_covered >= 0.93
    assert rates.better <= 0.05 if world.ours == world.theirs else rates.better > 0.15


@pytest.mark.parametrize(("right", "outcome"), [(70, "ahead"), (52, "level"), (30, "behind")])
def test_the_rows_needed_are_about_the_advices_rival(right, outcome):
    baselines = {"random": scores(10), "current": scores(50)}

    holdout = judged(scores(right), baselines)

    assert (holdout.advice.outcome, holdout.advice.rival) == (outcome, "current")
    assert holdout.baselines["current"].gain == pytest.approx(right / 100 - 0.5)
    assert (holdout.rows_needed is not None) == (outcome == "level")


def test_the_rows_needed_do_settle_the_advice():
    ours, theirs = [1, 1, 1, 0, 0, 1, 1, 1, 0, 0], [0, 0, 0, 1, 1, 1, 1, 1, 0, 0]
    needed = judged(ours * 4, {"random": theirs * 4}).rows_needed

    times = needed // 10 + 1
    assert judged(ours * times, {"random": theirs * times}).advice.outcome == "ahead"


def test_a_failed_call_drops_its_row_and_a_failed_baseline_drops_only_itself():
    baselines = {"random": [0, None, 0, 0], "current": [None] * 4}

    holdout = judged([None, 1, 1, 0], baselines, ["a", "a", "a", "b"])

    assert (holdout.rows, holdout.advice.rival) == (2, "random")
    assert summarise(holdout, baselines, None).endswith(
        "answered to compare it with your current prompt."
    )
    assert holdout.selected.recall == {"a": 1, "b": 0}
    assert judged([None] * 4, baselines) is None
