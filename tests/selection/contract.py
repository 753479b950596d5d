"""What every search must do. A test class inherits a contract and says how to start its search."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.selection import registry
from casebook.errors import Conflict
from tests.selection.world import World, as_stored, make_problem, quality

CANDIDATES = [[1, 2, 3], [5, 6], [0, 4, 8], [7, 9, 10, 11], [13], [14, 15, 17], [18, 19, 21]]
BEST = (0, 4, 8)


class SearchContract:
    """For any ask/tell search: `ask`, `tell`, `pending`, `spent`, `stop_reason` and `ranking`."""

    def start(self, problem):
        raise NotImplementedError

    def problem(self, **options):
        """Override it to set what the search needs, such as `candidates`."""
        return make_problem(**options)

    def finish(self, world, allowance=None):
        return world.run(self.start(world.problem), allowance)

    @pytest.mark.parametrize("budget", [1, 7, 45, 300])
    def test_spend_is_the_distinct_trials_and_within_the_budget(self, budget):
        world = World(self.problem(budget=budget))
        search = self.finish(world)
        assert search.spent == len(world.trials) <= budget
        assert search.stop_reason is not None

    def test_a_smaller_allowance_cuts_the_search_without_steering_it(self):
        whole, cut = World(self.problem(budget=300)), World(self.problem(budget=300))
        self.finish(whole)
        search = self.finish(cut, allowance=93)
        assert search.spent <= 93
        assert cut.trials <= whole.trials

    def test_the_same_seed_gives_the_same_pulls(self):
        first, second = World(self.problem(seed=3)), World(self.problem(seed=3))
        assert self.finish(first).ranking() == self.finish(second).ranking()
        assert first.pulls == second.pulls

    def test_pulls_name_real_rows_and_no_exemplar_twice(self):
        world = World(self.problem(pool=20, rows=12))
        self.finish(world)
        for pull in world.pulls:
            assert len(set(pull.arm)) == len(pull.arm) > 0
            assert set(pull.arm) <= set(range(20))
            assert pull.rows
            assert set(pull.rows) <= set(range(12))

    @pytest.mark.parametrize("fractional", [False, True])
    def test_the_ranking_holds_plain_means_of_the_calls_that_did_not_fail(self, fractional):
        world = World(self.problem(budget=400, top_m=3), failures=0.3, fractional=fractional)
        ranking = self.finish(world).ranking()
        assert 1 <= len({ranked.subset for ranked in ranking}) == len(ranking) <= 3
        for ranked in ranking:
            scores = [world.score(s, row) for s, row in world.trials if s == ranked.subset]
            scores = [score for score in scores if score is not None]
            assert ranked.scored_on == len(scores)
            assert ranked.score == pytest.approx(np.mean(scores))

    def test_nothing_is_ranked_when_every_call_fails(self):
        assert self.finish(World(self.problem(), failures=1.0)).ranking() == []

    def test_an_unusable_subset_is_not_returned(self):
        world = World(self.problem(budget=400), too_long=frozenset({0, 4}))
        ranking = self.finish(world).ranking()
        assert ranking
        assert not any({0, 4} & set(ranked.subset) for ranked in ranking)

    def test_it_beats_a_random_subset(self):
        worlds = [World(self.problem(budget=500, seed=seed)) for seed in range(4)]
        picks = [quality(self.finish(world).ranking()[0].subset) for world in worlds]
        assert np.mean(picks) > np.mean([quality([e]) for e in range(40)]) + 0.05


class CandidatesContract(SearchContract):
    """For a search that can keep to `search.candidates`."""

    def test_it_finds_the_best_candidate_and_tries_no_other_subset(self):
        world = World(self.problem(candidates=CANDIDATES, budget=400))
        assert self.finish(world).ranking()[0].subset == BEST
        assert {pull.arm for pull in world.pulls} <= set(map(tuple, CANDIDATES))

    @pytest.mark.parametrize("count", [1, 2])
    def test_fewer_candidates_than_places_are_all_ranked(self, count):
        search = self.finish(World(self.problem(candidates=CANDIDATES[:count])))
        assert {ranked.subset for ranked in search.ranking()} == set(map(tuple, CANDIDATES[:count]))


class ProductContract(CandidatesContract):
    """For the strategies that jobs run: they also save, restore and explain themselves."""

    strategy: str

    def start(self, problem):
        return registry.start(problem)

    def problem(self, **options):
        return make_problem(strategy=self.strategy, **options)

    def test_a_restored_search_asks_what_it_would_have(self):
        problem = self.problem(budget=300, concurrency=16, current=[3, 2])
        calm, crashing = (World(problem, 0.1, frozenset({5})) for _ in range(2))
        expected = self.finish(calm)
        found = crashing.run(
            self.start(problem), between=lambda s: registry.restore(problem, as_stored(s.dump()))
        )
        assert crashing.pulls == calm.pulls
        assert found.dump() == expected.dump()
        assert (found.ranking(), found.stop_reason) == (expected.ranking(), expected.stop_reason)

    def test_looking_and_asking_in_vain_change_nothing(self):
        def pry(search):
            before = search.dump()
            search.ranking(), search.effects(), search.belief()
            assert search.dump() == before
            if search.pending:
                assert search.ask(0) is None
                assert search.dump() == before
            return search

        calm, watched = World(self.problem()), World(self.problem())
        self.finish(calm)
        watched.run(self.start(watched.problem), between=pry)
        assert watched.pulls == calm.pulls

    @pytest.mark.parametrize("change", [{"version": 99}, {"strategy": "other"}])
    def test_a_checkpoint_of_another_kind_is_refused(self, change):
        problem = self.problem()
        with pytest.raises(Conflict, match=repr(*change.values())):
            registry.restore(problem, self.start(problem).dump() | change)

    @pytest.mark.parametrize("changes", [{}, {"top_m": 2}, {"top_m": 8, "epsilon": 0.01}])
    def test_it_goes_on_with_a_larger_budget(self, changes):
        world = World(self.problem(budget=150))
        first = self.finish(world)
        assert first.stop_reason == "budget"
        world.problem = self.problem(budget=500, concurrency=3, **changes)
        second = world.run(registry.restore(world.problem, as_stored(first.dump())))
        assert 350 < second.spent == len(world.trials) <= 500
        assert len(second.ranking()) == world.problem.search.top_m

    def test_it_goes_on_after_the_allowance_cut_it(self):
        world = World(self.problem(budget=300))
        first = self.finish(world, allowance=47)
        assert (first.spent, first.stop_reason) == (47, "budget")
        second = world.run(registry.restore(world.problem, as_stored(first.dump())))
        assert 200 < second.spent == len(world.trials) <= 300

    @pytest.mark.parametrize(("pool", "subsets"), [(5, 1), (6, 6)])
    def test_a_tiny_pool_is_exhausted(self, pool, subsets):
        world = World(self.problem(pool=pool, budget=5000))
        search = self.finish(world)
        assert search.stop_reason == "exhausted"
        assert len({frozenset(pull.arm) for pull in world.pulls}) == subsets

    def test_no_usable_subset_is_exhausted_with_nothing_to_show(self):
        world = World(self.problem(pool=7, budget=5000), too_long=frozenset(range(7)))
        search = self.finish(world)
        assert (search.stop_reason, search.ranking(), search.effects()) == ("exhausted", [], {})
        assert search.belief().top == []

    def test_an_unusable_subset_is_not_pulled_again(self):
        world = World(self.problem(budget=400, concurrency=1), too_long=frozenset({0, 4}))
        self.finish(world)
        refused = [pull.arm for pull in world.pulls if {0, 4} & set(pull.arm)]
        assert len(refused) == len(set(refused)) > 0

    @pytest.mark.parametrize("candidates", [None, CANDIDATES])
    @pytest.mark.parametrize("current", [[9, 1], [5, 6]])
    def test_the_current_subset_is_pulled_first(self, candidates, current):
        world = World(self.problem(current=current, candidates=candidates))
        self.finish(world)
        assert world.pulls[0].arm == tuple(current)

    def test_the_minimum_budget_compares_two_subsets(self):
        problem = self.problem()
        world = World(replace(problem, budget=registry.minimum_budget(problem.search, 30)))
        assert len(self.finish(world).ranking()) >= 2

    @pytest.mark.parametrize("concurrency", [1, 8, 32, 128])
    def test_enough_is_pending_to_keep_the_endpoint_busy(self, concurrency):
        world = World(self.problem(budget=1000, rows=100, concurrency=concurrency))
        world.run(self.start(world.problem), rounds=3)
        assert world.most_pending >= 1.5 * concurrency

    def test_effects_tell_helpful_exemplars_from_the_rest(self):
        world = World(self.problem(pool=16, budget=600, labels=None))
        effects = self.finish(world).effects()
        helpful = [effect for exemplar, effect in effects.items() if exemplar % 4 == 0]
        others = [effect for exemplar, effect in effects.items() if exemplar % 4]
        assert np.mean(helpful) > max(np.mean(others), 0)

    def test_the_belief_is_a_covariance_over_its_features(self):
        belief = self.finish(World(self.problem(top_m=3, challengers=4))).belief()
        assert len(belief.top) == 3
        assert len(belief.challengers) <= 4
        assert not set(belief.top) & set(belief.challengers)
        assert belief.v_inv.shape == (len(belief.features), len(belief.alpha))
        assert np.allclose(belief.v_inv, belief.v_inv.T)
        assert (np.linalg.eigvalsh(belief.v_inv) > 0).all()

    def test_the_state_stays_small_on_a_large_pool(self):
        world = World(self.problem(pool=100_000, rows=5000, labels=77, budget=400))
        assert len(str(self.finish(world).dump())) < 20_000

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=40,
        suppress_health_check=[HealthCheck.differing_executors],
    )
    @given(
        options=st.fixed_dictionaries(
            {
                "pool": st.sampled_from([22, 23, 200]),
                "shots": st.sampled_from([1, 2, 5, 22]),
                "rows": st.sampled_from([2, 7, 60]),
                "labels": st.sampled_from([None, 1, 2, 77]),
                "budget": st.integers(1, 150),
                "concurrency": st.sampled_from([1, 8, 256]),
                "top_m": st.sampled_from([1, 5, 50]),
                "challengers": st.sampled_from([1, 5, 50]),
                "epsilon": st.sampled_from([None, 0, 1000]),
                "width": st.sampled_from(["paired", "printed"]),
                "candidates": st.sampled_from([None, None, CANDIDATES, [[1], [1]]]),
                "current": st.sampled_from([None, [1], [3, 20]]),
                "seed": st.integers(0, 2**63 - 1),
            }
        ),
        failures=st.sampled_from([0, 0.5]),
        too_long=st.frozensets(st.integers(0, 21), max_size=3),
        crash=st.integers(0, 12),
    )
    def test_any_search_ends_in_budget_and_survives_a_crash(
        self, options, failures, too_long, crash
    ):
        problem = self.problem(**options)
        calm, crashing = (World(problem, failures, too_long) for _ in range(2))
        search = self.finish(calm)
        state = crashing.run(self.start(problem), rounds=crash).dump()
        crashing.run(registry.restore(problem, as_stored(state)))
        assert crashing.pulls == calm.pulls
        assert search.spent == len(calm.trials) <= problem.budget
        assert search.stop_reason is not None
        assert np.isfinite(search.belief().v_inv).all()
        usable = {s for s, row in calm.trials if calm.score(s, row) is not None}
        usable = {subset for subset in usable if not too_long & set(subset)}
        assert {ranked.subset for ranked in search.ranking()} <= usable
        assert bool(search.ranking()) == bool(usable)
