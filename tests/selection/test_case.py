"""The model of `case` against direct computation over features, and its stopping rule."""

import numpy as np
import pytest

from app.selection import case, registry
from app.selection.arm import Arm, Observations
from app.selection.bandit import Pull
from app.selection.features import Features
from app.selection.label_bias import LabelBias
from app.selection.score_model import Design, ScoreModel
from tests.selection.contract import BEST, CANDIDATES
from tests.selection.world import World, make_problem

TUNING = case.Case.tuning
POOL, ROWS = 22, 12


def scored_arms(world, depths):
    arms = []
    for subset, depth in zip(map(tuple, CANDIDATES), depths, strict=True):
        outcome = world.outcome(Pull(subset, tuple(range(depth))))
        arms.append(Arm(subset, depth, list(outcome.scores), list(outcome.answers)))
    return arms


def direct_posterior(model, labelled):
    """Over every weight: dense features, exemplars, arms' residuals, then rows' difficulties."""
    arms = model.arms
    named = [TUNING.intercept, TUNING.balance, TUNING.typicality]
    named += [TUNING.mismatch, TUNING.chance] * labelled
    own = [np.isin(range(POOL), arm.subset) / len(arm.subset) ** 0.5 for arm in arms]
    xs = np.hstack([model.dense, own, np.eye(len(arms)), np.zeros((len(arms), ROWS))])
    deviations = [normal.deviation for normal in named]
    deviations += [TUNING.labels] * (model.dense.shape[1] - len(named)) + [TUNING.exemplar] * POOL
    deviations += [TUNING.residual] * len(arms) + [TUNING.row_difficulty] * ROWS
    v = np.diag(1 / np.square(deviations))
    target = v[:, : len(named)] @ [normal.mean for normal in named]
    for x, arm in zip(xs, arms, strict=True):
        for row, score in enumerate(arm.scores):
            if score is not None:
                call = x + (np.arange(len(x)) == len(x) - ROWS + row)
                v += np.outer(call, call) / TUNING.noise**2
                target += call * score / TUNING.noise**2
    return xs, np.linalg.solve(v, target), np.linalg.inv(v)


@pytest.mark.parametrize("labels", [3, None])
def test_the_posterior_over_arms_is_the_posterior_over_features(labels):
    problem = make_problem(pool=POOL, rows=ROWS, labels=labels)
    arms = scored_arms(World(problem, failures=0.2, fractional=True), [12, 5, 0, 8, 1, 0, 5])
    features = Features(problem, [arm.subset for arm in arms])
    model = ScoreModel(Design(arms, features), problem, TUNING)
    xs, alpha, v_inv = direct_posterior(model, labelled=bool(labels))

    assert np.allclose(model.means, xs @ alpha)
    assert np.allclose(model.posterior.variances, np.diag(xs @ v_inv @ xs.T))
    assert np.allclose(model.posterior.covariances(2), xs @ v_inv @ xs[2])

    shown, shown_alpha, shown_v_inv = model.weights([0, 2])
    dense = model.dense.shape[1]
    named = 5 if labels else 3
    columns = [c for c in range(dense) if c < named or model.dense[[0, 2], c].any()]
    columns += [dense + feature.exemplar for feature in shown if feature.exemplar is not None]
    assert [feature.exemplar for feature in shown[-6:]] == [1, 2, 3, 0, 4, 8]
    assert np.allclose(shown_alpha, alpha[columns])
    assert np.allclose(shown_v_inv, v_inv[np.ix_(columns, columns)])
    assert model.effects(shots=4)[5] == pytest.approx(alpha[dense + 5] / 2)


def test_at_equal_scores_answers_that_are_biased_or_hold_no_label_mismatch_more():
    problem = make_problem(pool=POOL, rows=ROWS, labels=3)
    answers = [[0, 2, 1, 1, 0, 2] * 2, [0] * 12, [0, None, None] * 4]
    arms = [
        Arm(subset, ROWS, (problem.row_labels == given).astype(float).tolist(), given)
        for subset, given in zip([(0, 1, 2), (3, 4, 5), (6, 7, 8)], answers, strict=True)
    ]
    assert len({arm.mean for arm in arms}) == 1
    subsets = [arm.subset for arm in arms]
    features = Features(problem, subsets)
    described, shares = features.describe(subsets), features.row_shares
    bias = LabelBias(Observations(arms, ROWS), described, problem.row_labels, shares, TUNING)
    even, *uneven = bias.mismatch()
    assert even + 0.1 < min(uneven)


@pytest.mark.parametrize("labels", [3, None])
def test_a_subsets_features_do_not_depend_on_the_others_asked_about(labels):
    problem, subsets = make_problem(labels=labels), list(map(tuple, CANDIDATES))
    together = Features(problem, subsets[:3]).describe(subsets)
    features = Features(problem, subsets[:3])

    for a, subset in reversed(list(enumerate(subsets))):
        for name, alone in vars(features.describe([subset])).items():
            assert np.array_equal(alone[0], getattr(together, name)[a])
    if labels:
        assert together.shares[1].tolist() == [0.5, 0, 0.5]
        assert together.last[1].tolist() == [1, 0, 0]


def test_a_clear_winner_is_settled_on_every_row_before_the_others_are():
    problem = make_problem(candidates=CANDIDATES, rows=100, top_m=1, budget=10_000)
    search = World(problem).run(registry.start(problem))
    assert search.stop_reason == "converged"
    assert search.gap <= 0
    assert (search.ranking()[0].subset, search.ranking()[0].scored_on) == (BEST, 100)
    assert search.spent < 300


def test_a_converged_search_goes_on_when_more_ranks_are_asked_for():
    options = {"candidates": CANDIDATES, "rows": 40, "budget": 10_000}
    world = World(make_problem(top_m=1, **options))
    state = world.run(registry.start(world.problem)).dump()
    search = world.run(registry.restore(make_problem(top_m=3, **options), state))
    assert [ranked.scored_on for ranked in search.ranking()] == [40, 40, 40]


def test_unpromising_arms_are_dropped_but_never_the_best(monkeypatch):
    for name in ("TRIED_ARMS", "UNTRIED_ARMS", "DROP_BATCH"):
        monkeypatch.setattr(case, name, 4)
    world = World(make_problem(pool=400, rows=8, budget=600, labels=None), fractional=True)
    search = world.run(registry.start(world.problem))
    tried = {pull.arm for pull in world.pulls}
    assert len(search.effects()) < 20 * 5 < 2 * len(tried)
    assert search.spent == len(world.trials)
    assert world.quality(search.ranking()[0].subset) == max(map(world.quality, tried))


def test_a_list_of_shots_searches_as_its_subset_size_does():
    def searched(shots):
        world = World(make_problem(shots=shots))
        belief = world.run(registry.start(world.problem)).belief()
        return world.pulls, belief.alpha.tolist()

    plain = searched(5)
    for shots in ([0, 2, 5, 12], [0, 2, 5], [5]):
        assert searched(shots) == plain
