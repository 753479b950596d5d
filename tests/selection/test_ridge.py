"""The published algorithm's maths, against direct computation."""

import math

import numpy as np
import pytest

from app.selection import registry, ridge
from tests.selection.world import World, make_problem


def test_sherman_morrison_agrees_with_a_full_inverse():
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(30, 12)) * (rng.random((30, 12)) < 0.4)
    rewards, times = rng.random(30), rng.integers(1, 4, 30)
    model = ridge.Ridge(12, 30)
    for x, reward, count in zip(xs, rewards, times, strict=True):
        model.update(x, reward, count)
    v_inv = np.linalg.inv(np.eye(12) + xs.T * times @ xs)
    assert np.allclose(model.inner(np.eye(12)), v_inv)
    assert np.allclose(model.alpha, v_inv @ (xs.T @ (times * rewards)))


def test_a_pending_pull_narrows_the_model_without_moving_it():
    model = ridge.Ridge(1, 2)
    model.update(np.ones(1), 1.0)
    model.update(np.ones(1), None)
    assert model.alpha == pytest.approx([1 / 2])
    assert model.inner(np.eye(1))[0, 0] == pytest.approx(1 / 3)


def test_the_gap_index_and_pull_rule_on_a_worked_case():
    """Three arms on their own axes, pulled 3, 3 and 0 times: V⁻¹ = diag(1/4, 1/4, 1)."""
    xs = np.eye(3)
    model = ridge.Ridge(3, 2)
    model.update(xs[0], 0.8, times=3)
    model.update(xs[1], 0.4, times=3)
    means, inner = xs @ model.alpha, model.inner(xs)
    assert means == pytest.approx([0.6, 0.3, 0])

    gaps = means[:, None] - means + ridge.paired_widths(inner, t=6)
    c = math.sqrt(2 * math.log((math.log(6) + 1) / 0.05))
    assert gaps[1, 0] == pytest.approx(-0.3 + c * 0.5 * math.sqrt(1 / 2))
    assert gaps[2, 0] == pytest.approx(-0.6 + c * 0.5 * math.sqrt(5 / 4))
    assert ridge.most_ambiguous(gaps, top=1) == (0, 2)
    assert ridge.variance_after(inner, 0, 2) == pytest.approx([1 / 5 + 1, 1 / 4 + 1, 1 / 4 + 1 / 2])

    c_t = math.sqrt(2 * math.log(20) + 2 * math.log(1 + 7 / 2)) + 2
    printed = ridge.printed_widths(inner, t=6, pulled=2, shots=1)
    assert printed[2, 0] == pytest.approx(c_t * (0.5 + 0.25))


def test_case_papers_belief_is_ridge_regression_on_all_its_pulls():
    problem = make_problem(
        strategy="case-paper", pool=12, shots=2, rows=20, budget=800, width="printed"
    )
    world = World(problem)
    belief = world.run(registry.start(problem)).belief()
    assert len(world.pulls) > len({pull.arm for pull in world.pulls})

    similarity = (problem.pool_vectors @ problem.row_vectors.T).mean(axis=1)
    xs = np.array([np.isin(range(12), pull.arm) * similarity for pull in world.pulls])
    rewards = [np.mean(world.outcome(pull).scores) for pull in world.pulls]
    v_inv = np.linalg.inv(np.eye(12) + xs.T.astype(float) @ xs)
    shown = [feature.exemplar for feature in belief.features]
    assert np.allclose(belief.v_inv, v_inv[np.ix_(shown, shown)], atol=1e-5)
    assert np.allclose(belief.alpha, (v_inv @ xs.T @ rewards)[shown], atol=1e-5)


def test_case_paper_converges_on_a_wide_epsilon_and_rescores_its_top():
    problem = make_problem(strategy="case-paper", budget=1000, epsilon=1000)
    search = World(problem).run(registry.start(problem))
    assert (search.stop_reason, search.spent) == ("converged", 5 * 20)
    assert {ranked.subset for ranked in search.ranking()} == set(search.belief().top)
