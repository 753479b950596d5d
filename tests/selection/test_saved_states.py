"""Checkpoints of these format versions are in users' databases, so these files must keep restoring.

Never write them again. A change that breaks this test needs a new version and a migration.
"""

import json
from pathlib import Path

import pytest

from app.selection import registry
from tests.selection.world import World, make_problem


def saved_file(name):
    return json.loads((Path(__file__).parent / "states" / f"{name}.json").read_text())


@pytest.mark.parametrize("strategy", ["case", "case-paper", "halving"])
def test_a_version_1_state_restores_and_runs_on_without_paying_twice(strategy):
    saved = saved_file(f"{strategy}-1")
    problem = make_problem(strategy=strategy, budget=300, current=[3, 2])
    search = registry.restore(problem, saved["state"])
    assert search.round == 6
    assert [[list(pull.arm), list(pull.rows)] for pull in search.pending] == saved["pending"]
    assert [[list(r.subset), r.score, r.scored_on] for r in search.ranking()] == saved["ranking"]

    world = World(problem, failures=0.1)
    world.run(search)
    paid = {(tuple(subset), row) for subset, rows in saved["asked"] for row in range(rows)}
    assert 200 < search.spent == len(paid | world.trials) <= 300


@pytest.mark.parametrize("name", ["case-1", "case-2"])
def test_case_keeps_every_score_of_a_released_state_and_spends_the_rest_on_new_trials(name):
    state = saved_file(name)["state"]
    problem = make_problem(budget=300, current=[3, 2])
    search = registry.restore(problem, state)
    assert search.dump() == state | {"version": 2}

    world = World(problem, failures=0.1)
    search = world.run(search, between=lambda s: registry.restore(problem, s.dump()))

    assert search.spent == state["spent"] + len(world.trials) == 300
    assert len(search.ranking()) == problem.search.top_m
