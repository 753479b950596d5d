from math import comb, sqrt
from statistics import NormalDist, fmean

import pytest

from app.evaluation.averages import row_weights, weighted
from app.evaluation.intervals import Measured, Z, difference, gain_interval, score_interval, z_for
from benchmarks.advice import FIVE_POINTS_WORSE, LEADS, TIES, WORLDS, simulate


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


def test_a_difference_between_scores_matches_newcombes_worked_case():
    first, second = (Measured(p, score_interval(p, n)) for p, n in [(56 / 70, 70), (48 / 80, 80)])

    assert difference(first, second).interval == pytest.approx((0.0428, 0.3422), abs=1e-4)


def test_any_number_of_later_looks_is_wrong_no_more_often_than_the_first():
    errors = [2 * NormalDist().cdf(-z_for(look)) for look in range(2, 500)]

    assert z_for(1) == Z
    assert 0.049 < sum(errors) <= 0.05


def test_the_plain_mean_of_weighted_scores_is_the_mean_of_the_labels_scores():
    labels, scores = "aaaaaabbc", [1, 1, 1, 1, 1, 0, 1, 0, 0]

    stretched = map(weighted, scores, row_weights(labels, "labels"))

    assert fmean(stretched) == pytest.approx((5 / 6 + 1 / 2 + 0) / 3)


@pytest.mark.parametrize("name", WORLDS)
def test_advice_and_intervals_keep_their_promise(name):
    rates = simulate(WORLDS[name], rows=100, jobs=700, seed=1)

    assert min(rates["gain"], rates["score"]) >= 0.93
    assert rates["ahead"] > 0.15 if name in LEADS else rates["ahead"] <= 0.05
    assert name not in FIVE_POINTS_WORSE or rates["level"] <= 0.05
    assert name not in TIES or rates["behind"] <= 0.075
