from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from benchmarks.peers import ON_CANDIDATES, SEARCHES, WITHOUT_CALLS
from benchmarks.peers.gap_index import LinearModel
from benchmarks.peers.lingape import LinGapE
from benchmarks.peers.lingifa import LinGifa
from benchmarks.peers.random_examples import random_examples
from tests.selection.contract import CandidatesContract, SearchContract
from tests.selection.world import World, make_problem


class Named:
    def start(self, problem):
        return SEARCHES[self.name](problem)


class TestOnCandidates(Named, CandidatesContract):
    @pytest.fixture(autouse=True, params=ON_CANDIDATES)
    def _peer(self, request):
        self.name = request.param


class TestOverThePool(Named, SearchContract):
    @pytest.fixture(autouse=True, params=sorted(set(SEARCHES) - set(ON_CANDIDATES)))
    def _peer(self, request):
        self.name = request.param


def test_the_linear_model_is_ridge_regression():
    rng = np.random.default_rng(0)
    xs, rewards = rng.normal(size=(30, 4)), rng.normal(size=30)
    model = LinearModel(4)
    for x, reward in zip(xs, rewards, strict=True):
        model.update(x, reward)
    v_inv = np.linalg.inv(np.eye(4) + xs.T @ xs)
    assert np.allclose(model.v_inv, v_inv)
    assert np.allclose(model.alpha, v_inv @ xs.T @ rewards)


@pytest.mark.parametrize("seed", range(5))
def test_the_rules_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    means, gaps, arms, m = rng.normal(size=7), rng.normal(size=(7, 7)), range(7), 3

    top = sorted(arms, key=lambda a: -means[a])[:m]
    index, s, b = max((gaps[s, b], s, b) for b in top for s in arms if s not in top)
    found = LinGapE.rule(means, gaps, m)
    assert (found.top.tolist(), found.b, found.s, found.index) == (top, b, s, index)

    indices = [sorted(gaps[i, a] for i in arms if i != a)[-m] for a in arms]
    top = sorted(arms, key=indices.__getitem__)[:m]
    s = max((a for a in arms if a not in top), key=lambda a: gaps[a, top[-1]])
    found = LinGifa.rule(means, gaps, m)
    assert (found.top.tolist(), found.s, found.index) == (top, s, indices[top[-1]])


@pytest.mark.parametrize(
    ("name", "objective"),
    [
        ("graph-cut", lambda sim, s: sim[:, s].sum() - 0.5 * sim[s][:, s].sum()),
        ("facility-location", lambda sim, s: sim[:, s].max(axis=1).sum()),
    ],
)
def test_each_pick_of_a_cover_is_the_greedy_one(name, objective):
    problem = make_problem()
    similarity = problem.pool_vectors @ problem.pool_vectors.T
    chosen = []
    for _ in range(5):
        rest = (e for e in range(40) if e not in chosen)
        chosen.append(max(rest, key=lambda e: objective(similarity, [*chosen, e])))
    assert WITHOUT_CALLS[name](problem) == tuple(chosen)


def test_fixed_examples_show_each_label_before_any_twice():
    problem = replace(make_problem(pool=7, shots=4), pool_labels=np.array([0, 0, 0, 1, 1, 2, 2]))
    assert WITHOUT_CALLS["fixed-few-shot"](problem) == (0, 3, 5, 1)


def test_random_examples_are_fresh_for_each_input_until_they_run_out():
    subsets = random_examples(make_problem(pool=6), 8)
    assert {tuple(sorted(s)) for s in subsets[:6]} == set(combinations(range(6), 5))
    assert subsets[6:] == subsets[:2]


def test_promptpg_learns_to_show_what_helps():
    problem = make_problem(budget=600)

    def helpful_share(policy):
        return np.mean([np.array(policy.pick(row)) % 4 == 0 for row in problem.row_vectors])

    policy = SEARCHES["promptpg"](problem)
    before = helpful_share(policy)
    assert helpful_share(World(problem).run(policy)) > before + 0.2


def test_explora_takes_one_exemplar_from_each_cluster():
    problem = make_problem(shots=4)
    world = World(replace(problem, pool_vectors=np.eye(16, dtype=np.float32)[np.arange(40) % 4]))
    world.run(SEARCHES["explora-10"](world.problem))
    assert {frozenset(e % 4 for e in pull.arm) for pull in world.pulls} == {frozenset(range(4))}
