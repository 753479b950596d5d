"""Checkpoints of these format versions are in users' databases, so these files must keep restoring.

Never write them again. A change that breaks this test needs a new version and a migration.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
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
    assert [[list(pull.subset), list(pull.rows)] for pull in search.pending] == saved["pending"]
    assert [[list(r.subset), r.score, r.scored_on] for r in search.ranking()] == saved["ranking"]

    world = World(problem, failures=0.1)
    world.run(search)
    paid = {(tuple(subset), row) for subset, rows in saved["asked"] for row in range(rows)}
    assert 200 < search.spent == len(paid | world.pairs) <= 300


@pytest.mark.parametrize(("start", "end"), [("case-1", "case-1-continued"), ("case-2", "case-2")])
def test_case_goes_on_as_the_release_that_wrote_its_state_did(start, end):
    state, expected = saved_file(start)["state"], saved_file(end)
    problem = make_problem(budget=300, current=[3, 2])
    world = World(problem, failures=0.1)
    search = world.run(
        registry.restore(problem, state), between=lambda s: registry.restore(problem, s.dump())
    )
    belief = search.belief()

    assert [[list(p.subset), p.rows[0], p.rows[-1] + 1] for p in world.pulls] == expected["pulls"]
    assert [feature.name for feature in belief.features] == expected["features"]
    assert np.allclose(belief.alpha, expected["alpha"], atol=1e-7)
    assert np.allclose(belief.v_inv.diagonal(), expected["variances"], atol=1e-9)


def test_a_job_planned_for_version_1_starts_as_that_release_did():
    problem = replace(make_problem(budget=300, current=[3, 2]), version=1)
    world = World(problem, failures=0.1)
    search = world.run(registry.start(problem), rounds=6)
    first, second = (31, 16, 6, 33, 20), (17, 28, 4, 8, 7)
    released = [(3, 2), (26, 28, 33, 3, 29), first, second, (16, 0, 7, 10, 35), first, second]
    assert [pull.subset for pull in world.pulls] == released
    assert search.dump()["version"] == 1
