"""What the gap-index bandits share: the linear model, and the loop over a list of arms."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.selection import case_paper, ridge
from app.selection.ridge import Array
from benchmarks.peers.peer import Peer, Script
from casebook.schemas.values import Subset

Positions = NDArray[np.intp]


class Contest(NamedTuple):
    top: Positions
    """U_t."""
    b: int
    s: int
    index: float
    """The search may stop when this is at most ε."""
    comparisons: int
    """The gap indices that the rule had to read."""


Rule = Callable[[Array, Array, int], Contest]
"""From ρ̂, the matrix of B(i, j) and m."""


class LinearModel:
    """Ridge regression with a dense V⁻¹, so that a round costs the same however late it comes."""

    def __init__(self, dimension: int) -> None:
        self.v_inv = np.eye(dimension) / ridge.LAMBDA
        self.alpha = np.zeros(dimension)
        self.pulls = 0

    def update(self, x: Array, reward: float) -> None:
        direction = self.v_inv @ x
        gain = direction / (1 + x @ direction)
        self.alpha += gain * (reward - self.alpha @ x)
        self.v_inv -= np.outer(gain, direction)
        self.pulls += 1

    def decide(self, xs: Array, rule: Rule, m: int) -> tuple[Contest, Array]:
        """The contest among these arms, and its variance after a pull of each."""
        means, inner = xs @ self.alpha, xs @ self.v_inv @ xs.T
        contest = rule(means, means[:, None] - means + ridge.paired_widths(inner, self.pulls), m)
        return contest, ridge.variance_after(inner, contest.b, contest.s)


class GapIndexSearch(Peer):
    """`case-paper` over a list of arms, all of which are in every round."""

    @staticmethod
    @abstractmethod
    def rule(means: Array, gaps: Array, m: int) -> Contest: ...

    def script(self) -> Script:
        search = self.problem.search
        epsilon = case_paper.EPSILON if search.epsilon is None else search.epsilon
        arms = self.listed_arms()
        self._top = arms[: search.top_m]
        xs = self.features(arms)
        model = LinearModel(xs.shape[1])
        for _ in range(case_paper.ROUNDS_PER_PULL * self.problem.budget // self.rows):
            if len(arms) <= search.top_m:
                self._top, self.ends_on = arms, "exhausted"
                break
            contest, variances = model.decide(xs, self.rule, search.top_m)
            self._top, self.gap = [arms[a] for a in contest.top], contest.index
            if self.gap <= epsilon:
                self.ends_on = "converged"
                break
            rescoring = self.rows * sum(arm not in self.scores for arm in self._top)
            if self.left < self.rows + rescoring:
                break
            a = int(variances.argmin())
            yield self.pulls([arms[a]])
            if self.observed(arms[a]):
                model.update(xs[a], self.mean(arms[a]))
            else:
                del arms[a]
                xs = np.delete(xs, a, axis=0)
        yield self.pulls(self._top)

    def preference(self, subset: Subset) -> tuple[float, ...]:
        return subset in self._top, *super().preference(subset)
