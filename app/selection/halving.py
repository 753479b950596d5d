"""Successive halving: score many arms on a few rows, keep half, double the rows, repeat."""

from collections import Counter, defaultdict

import numpy as np

from app.selection.arm import Arm
from app.selection.bandit import State
from app.selection.search import Decision, Search
from app.selection.strategy import Belief, Problem, Ranked

FIRST_ROWS = 5
MOST_ARMS = 256
"""In one bracket. A budget that could start more runs several, so that the state stays small."""
EFFECT_SHRINKAGE = 50
"""Calls at the overall mean that are added to each exemplar's own."""


def bracket_cost(arms: int, depth: int, rows: int) -> int:
    """The calls that halve `arms` down to two, starting from `depth` of the `rows`."""
    cost = seen = 0
    while True:
        depth = min(depth, rows)
        cost += arms * (depth - seen)
        if arms <= 2 or depth == rows:
            return cost
        arms, seen, depth = (arms + 1) // 2, depth, 2 * depth


class Halving(Search):
    """Runs brackets until the budget is spent. Each takes in the winners of those before it."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._alive: list[Arm] = []
        self._depth = 0

    def dump(self) -> State:
        alive = [list(arm.subset) for arm in self._alive]
        return super().dump() | {"alive": alive, "depth": self._depth}

    def _load(self, state: State) -> None:
        self._alive = [self._arms[tuple(subset)] for subset in state["alive"]]
        self._depth = state["depth"]
        self._advance()

    def _decide(self) -> Decision:
        for arm in self._alive:
            if arm.usable and arm.asked < self._depth:
                return Decision(arm, range(arm.asked, self._depth))
        more = self._space.left or self._unfinished()
        return Decision(reason="budget" if more else "exhausted")

    def _advance(self) -> None:
        while not self._pending and self._decide().arm is None:
            alive = sorted(self._scored(self._alive), key=self._mean_so_far, reverse=True)
            if len(alive) > 2 and self._depth < self._rows:
                self._alive = alive[: (len(alive) + 1) // 2]
                self._depth = min(2 * self._depth, self._rows)
            elif not self._next_bracket():
                return

    def _next_bracket(self) -> bool:
        """Start one with what is left of the budget. False if there is nothing to do with it."""
        left = self.problem.budget - self.spent
        if left <= 0:
            return False
        winners = self._best()
        depth = max((arm.asked for arm in winners), default=0)
        if self._space.left and left >= self._cost_to_reach(depth):
            self._drop(arm for arm in self._arms.values() if arm.asked and arm not in winners)
            self._open_bracket(left, depth)
        elif unfinished := self._unfinished():
            # New arms could not catch up with the winners, so those get the rest.
            self._alive = winners[:2] if set(unfinished) & set(winners[:2]) else winners
            reached = min(arm.asked for arm in self._alive)
            self._depth = min(reached + max(left // len(self._alive), 1), self._rows)
        else:
            return False
        return True

    def _cost_to_reach(self, depth: int) -> int:
        return 2 * depth if self._unfinished() else 0

    def _open_bracket(self, budget: int, depth: int) -> None:
        held = len(self._arms) if not depth else 0
        most = min(MOST_ARMS, self._space.left + held)
        fitting = (n for n in range(most, 0, -1) if self._fits(n, FIRST_ROWS, budget))
        count = next(fitting, 1)
        self._draw(max(count - held, 1))
        self._alive = list(self._arms.values())
        self._depth = min(FIRST_ROWS, self._rows)
        # With too few subsets to spend the budget on, each starts on more rows.
        while not self._space.left and self._depth < self._rows:
            if not self._fits(count, self._depth + 1, budget):
                break
            self._depth += 1

    def _fits(self, arms: int, depth: int, budget: int) -> bool:
        return bracket_cost(arms, depth, self._rows) <= budget

    def _mean_so_far(self, arm: Arm) -> float:
        """The arm's mean on this rung's rows only: an earlier bracket's winner has seen more."""
        return Arm(arm.subset, scores=arm.scores[: self._depth]).mean

    @staticmethod
    def _scored(arms: list[Arm]) -> list[Arm]:
        return [arm for arm in arms if arm.usable and arm.scored_on]

    def _best(self) -> list[Arm]:
        """Those that got furthest, and among them the highest means."""
        arms = self._scored(list(self._arms.values()))
        arms.sort(key=lambda arm: (len(arm.scores), arm.mean), reverse=True)
        return arms[: self.problem.search.top_m]

    def _unfinished(self) -> list[Arm]:
        return [arm for arm in self._best() if arm.asked < self._rows]

    def ranking(self) -> list[Ranked]:
        return [arm.ranked() for arm in self._best()]

    def effects(self) -> dict[int, float]:
        arms = self._scored(list(self._arms.values()))
        overall = sum(arm.total for arm in arms) / max(sum(arm.scored_on for arm in arms), 1)
        excess: dict[int, float] = defaultdict(float)
        calls: Counter[int] = Counter()
        for arm in arms:
            for exemplar in arm.subset:
                excess[exemplar] += arm.total - overall * arm.scored_on
                calls[exemplar] += arm.scored_on
        return {e: excess[e] / (calls[e] + EFFECT_SHRINKAGE) for e in excess}

    def belief(self) -> Belief:
        """The best arms, and the others still in the running. There is no linear model."""
        top = self._best()
        others = [arm for arm in self._alive if arm.usable and arm not in top]
        challengers = [arm.subset for arm in others[: self.problem.search.challengers]]
        return Belief([], np.zeros(0), np.zeros((0, 0)), [arm.subset for arm in top], challengers)
