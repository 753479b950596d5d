"""Checkpoints of format version 1 are in users' databases, so these files must keep restoring.

Never write them again. A change that breaks this test needs a new version and a migration.
"""

import json
from pathlib import Path

import pytest

from app.selection import registry
from tests.selection.world import World, make_problem


@pytest.mark.parametrize("strategy", ["case", "case-paper", "halving"])
def test_a_version_1_state_restores_and_runs_on_without_paying_twice(strategy):
    saved = json.loads((Path(__file__).parent / "states" / f"{strategy}-1.json").read_text())
    problem = make_problem(strategy=strategy, budget=300, current=[3, 2])
    search = registry.restore(problem, saved["state"])
    assert search.round == 6
    assert [[list(pull.subset), list(pull.rows)] for pull in search.pending] == saved["pending"]
    assert [[list(r.subset), r.score, r.scored_on] for r in search.ranking()] == saved["ranking"]

    world = World(problem, failures=0.1)
    world.run(search)
    paid = {(tuple(subset), row) for subset, rows in saved["asked"] for row in range(rows)}
    assert 200 < search.spent == len(paid | world.pairs) <= 300
