"""The default search: CASE with a Bayesian linear model of single calls, and small pulls."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from app.selection.arm import Arm
from app.selection.features import Features
from app.selection.posterior import Posterior
from app.selection.ridge import Array
from app.selection.score_model import Design, ScoreModel
from app.selection.search import Decision, Search
from app.selection.strategy import Belief, Problem, Ranked
from app.selection.tuning import Tuning

UNTRIED_ARMS = 150
TRIED_ARMS = 80
"""Beside U_t and N_t. Past these counts the least promising arms leave the model."""
DROP_BATCH = 20
"""Arms are dropped this many at a time, since choosing them costs a fit."""
GROWTH = 4
"""A pull adds at least a quarter to an arm's rows: fewer would seldom change a decision."""
CALLS_PER_ROW = 16
"""Concurrent calls for each row of a pull. It bounds the rounds a second on a fast endpoint."""


class Case(Search):
    tuning: ClassVar[Tuning] = Tuning()

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._design: Design | None = None
        self._model: ScoreModel | None = None

    @cached_property
    def _features(self) -> Features:
        count = min(UNTRIED_ARMS, self._space.size)
        return Features(self.problem, [self._space.at(position) for position in range(count)])

    def _fit(self) -> ScoreModel | None:
        """Fit the model, if there are arms. It depends on them alone, so restoring keeps it."""
        arms = [arm for arm in self._arms.values() if self._viable(arm)]
        if not arms:
            return None
        if self._design is None or self._design.arms != arms:
            self._design, self._model = Design(arms, self._features), None
        self._model = self._model or ScoreModel(self._design, self.problem, self.tuning)
        return self._model

    def _viable(self, arm: Arm) -> bool:
        return arm.usable and (len(arm.scores) < self._rows or arm.scored_on > 0)

    def _advance(self) -> None:
        """Drop the least promising arms, and draw new challengers."""
        self._model = None
        self._drop(arm for arm in self._arms.values() if not self._viable(arm))
        search = self.problem.search
        tried = [arm for arm in self._arms.values() if arm.asked]
        untried = [arm for arm in self._arms.values() if not arm.asked]
        if len(tried) > TRIED_ARMS + search.top_m + search.challengers + DROP_BATCH:
            self._drop(self._least_promising(tried))
        # A dropped draw never returns, so none is dropped where the budget could reach them all.
        has_spare = self._space.left > self.problem.budget - self.spent
        if has_spare and len(untried) > UNTRIED_ARMS + DROP_BATCH:
            self._drop(self._least_promising(untried, len(untried) - UNTRIED_ARMS))
        self._draw(max(UNTRIED_ARMS - len(untried), search.challengers if has_spare else 0))

    def _least_promising(self, arms: list[Arm], count: int = DROP_BATCH) -> list[Arm]:
        """The arms with the lowest upper bounds, but for those that would be ranked."""
        model = self._fit()
        if model is None:
            return []
        upper = model.means + self.tuning.width * np.sqrt(model.posterior.variances)
        among = set(arms).difference(model.arms[a] for a in self._top(model))
        ordered = (model.arms[a] for a in np.argsort(upper, kind="stable"))
        return [arm for arm in ordered if arm in among][:count]

    def _decide(self) -> Decision:
        """Work on the first rank that is not settled.

        A rank is settled when its arm b has seen every row and B(s, b) ≤ ε for every arm s that
        has rows left.
        """
        model = self._fit()
        if model is None:
            return Decision(reason="exhausted")
        search, arms = self.problem.search, model.arms
        unfinished = np.array([arm.asked < self._rows for arm in arms])
        posterior = model.as_asked()
        gap = None
        for b in np.argsort(-model.means, kind="stable")[: search.top_m].tolist():
            gaps = np.where(unfinished, self._gaps(model.means, posterior, b), -np.inf)
            s = int(gaps.argmax())
            gap = float(gaps[s]) if gaps[s] > -np.inf else None
            contested = gap is not None and gap > (search.epsilon or 0)
            if contested and arms[b].asked >= max(arms[s].asked, 1):
                return self._pull(arms[s], gap)
            if unfinished[b]:
                return self._pull(arms[b], gap)
        return Decision(reason=self._settled() if unfinished.any() else "exhausted", gap=gap)

    def _gaps(self, means: Array, posterior: Posterior, b: int) -> Array:
        """B(a, b) = ρ̂(a) − ρ̂(b) + width × ‖x_a − x_b‖ in V⁻¹, and −∞ for b itself."""
        variances = posterior.variances
        apart = np.maximum(variances + variances[b] - 2 * posterior.covariances(b), 0)
        gaps: Array = means - means[b] + self.tuning.width * np.sqrt(apart)
        gaps[b] = -np.inf
        return gaps

    def _pull(self, arm: Arm, gap: float | None) -> Decision:
        current = self._arms.get(self._current)
        if current is not None and not current.asked:
            arm = current
        least = self.tuning.pull_rows if arm.asked else self.tuning.first_rows
        rows = max(least, self.problem.concurrency // CALLS_PER_ROW, arm.asked // GROWTH)
        # A first pull leaves half of a tiny budget for a second arm.
        rows = min(rows, max(self.problem.budget // 2, 1))
        return Decision(arm, range(arm.asked, min(arm.asked + rows, self._rows)), gap=gap)

    def _top(self, model: ScoreModel) -> list[int]:
        """U_t: the best arms that have a score."""
        posterior = model.posterior
        lower = model.means - self.tuning.ranking_width * np.sqrt(posterior.variances)
        order = np.argsort(-lower[posterior.observed], kind="stable")
        return [int(a) for a in posterior.observed[order[: self.problem.search.top_m]]]

    def ranking(self) -> list[Ranked]:
        model = self._fit()
        return [model.arms[a].ranked() for a in self._top(model)] if model else []

    def effects(self) -> dict[int, float]:
        model = self._fit()
        return model.effects(self.problem.search.subset_size) if model else {}

    def belief(self) -> Belief:
        model = self._fit()
        if model is None:
            return Belief([], np.zeros(0), np.zeros((0, 0)), [], [])
        top = self._top(model)
        gaps = self._gaps(model.means, model.posterior, int(model.means.argmax()))
        others = (int(a) for a in np.argsort(-gaps, kind="stable") if a not in top)
        challengers = list(others)[: self.problem.search.challengers]
        subsets = ([model.arms[a].subset for a in group] for group in (top, challengers))
        return Belief(*model.weights(top + challengers), *subsets)
