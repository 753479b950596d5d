from collections import Counter

from app.selection import halving, registry
from tests.selection.world import World, make_problem


def test_each_rung_keeps_the_better_half_on_twice_the_rows():
    problem = make_problem(strategy="halving", rows=100, budget=8 * 5 + 4 * 5 + 2 * 10)
    world = World(problem, fractional=True)
    search = world.run(registry.start(problem))
    assert Counter(pull.rows[-1] + 1 for pull in world.pulls) == {5: 8, 10: 4, 20: 2}
    first = sorted(world.pulls[:8], key=lambda pull: -sum(world.outcome(pull).scores))
    assert {pull.arm for pull in world.pulls[8:12]} == {pull.arm for pull in first[:4]}
    assert [ranked.scored_on for ranked in search.ranking()] == [20, 20, 10, 10, 5]


def test_a_large_budget_runs_several_brackets_and_keeps_their_best(monkeypatch):
    monkeypatch.setattr(halving, "MOST_ARMS", 8)
    world = World(make_problem(strategy="halving", rows=10, budget=600), fractional=True)
    search = world.run(registry.start(world.problem))
    tried = {pull.arm for pull in world.pulls}
    assert len(tried) > 5 * 8
    assert search.spent == len(world.trials) == 600
    assert world.quality(search.ranking()[0].subset) == max(map(world.quality, tried))
