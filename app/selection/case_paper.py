"""CASE as published: Purohit et al., "Sample Efficient Demonstration Selection for In-Context
Learning" (ICML 2025), with the final re-scoring of the authors' code."""

import random
from collections import Counter
from dataclasses import dataclass

import numpy as np

from app.selection import ridge
from app.selection.arm import Arm
from app.selection.bandit import Outcome, State
from app.selection.ridge import Array, Ridge
from app.selection.search import Decision, Search
from app.selection.strategy import Belief, Feature, Problem, Ranked, StopReason
from casebook.schemas.values import Subset

PULL_ROWS = 20
EPSILON = 0.11
ROUNDS_PER_PULL = 10
"""A repeated pull is free, so the budget alone would not end the loop."""
MEMORY = 128
"""Arms outside U_t and N_t that are held: this many pulled, this many not. The oldest go first."""


@dataclass(frozen=True)
class Fit:
    columns: dict[int, int]
    """Where each exemplar of a held arm is in the model."""
    model: Ridge


class CasePaper(Search):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._rows = min(self._rows, PULL_ROWS)
        self._centre = problem.row_vectors[: self._rows].mean(axis=0, dtype=np.float64)
        self._top: list[Arm] = []
        self._challengers: list[Arm] = []
        self._pulls: Counter[Subset] = Counter()
        self._closing = False
        """The loop has ended, and U_t is being re-scored."""

    def dump(self) -> State:
        return super().dump() | {
            "top": [list(arm.subset) for arm in self._top],
            "challengers": [list(arm.subset) for arm in self._challengers],
            "pulls": [self._pulls[subset] for subset in self._arms],
            "closing": self._closing,
            "aim": self._aim(),
        }

    def _load(self, state: State) -> None:
        self._top = [self._arms[tuple(subset)] for subset in state["top"]]
        self._challengers = [self._arms[tuple(subset)] for subset in state["challengers"]]
        self._pulls = Counter(dict(zip(self._arms, state["pulls"], strict=True)))
        self._closing = state["closing"]
        if state["aim"] != self._aim():
            self._closing = False
            self._advance()

    def _aim(self) -> list[float | str | None]:
        """The settings that ended the loop. With others it opens again."""
        search = self.problem.search
        return [self.problem.budget, search.top_m, search.challengers, search.epsilon, search.width]

    def tell(self, outcome: Outcome) -> None:
        self._pulls[self._pending[0].arm] += 1
        super().tell(outcome)

    def _advance(self) -> None:
        """Swap the best challenger into U_t if it beats the worst there, then refresh N_t."""
        search = self.problem.search
        lost = [arm for arm in self._arms.values() if not _viable(arm)]
        self._top = [arm for arm in self._top if arm not in lost]
        self._challengers = [arm for arm in self._challengers if arm not in lost]
        self._drop(lost)
        if self._closing and self._top:
            return
        if not self._space.drawn:  # U_0 starts with the caller's own subset, if there is one
            self._top = list(self._arms.values())
        places = search.top_m - len(self._top) - len(self._challengers)
        candidates = self._challengers + self._sample(max(places, 0) + search.challengers)
        means = self._means(self._fit(), self._top + candidates)
        top = sorted(self._top, key=means.__getitem__, reverse=True)
        if self._challengers and top:
            best = max(self._challengers, key=means.__getitem__)
            if means[best] > means[top[-1]]:
                candidates[candidates.index(best)], top[-1] = top[-1], best
        ordered = top + sorted(candidates, key=means.__getitem__, reverse=True)
        self._top = ordered[: search.top_m]
        self._challengers = ordered[search.top_m :][: search.challengers]
        self._forget()
        self._closing = self._loop()[0] is None

    def _outside(self) -> list[Arm]:
        inside = {*self._top, *self._challengers}
        return [arm for arm in self._arms.values() if arm not in inside and _viable(arm)]

    def _sample(self, count: int) -> list[Arm]:
        """Arms from outside U_t and N_t: new ones while there are any, then those held."""
        held = self._outside()
        drawn = self._draw(count)
        rng = random.Random(f"{self._space.seed}:{self.round}")
        return drawn + rng.sample(held, min(count - len(drawn), len(held)))

    def _forget(self) -> None:
        outside = self._outside()
        self._drop([arm for arm in outside if arm.asked][:-MEMORY])
        self._drop([arm for arm in outside if not arm.asked][:-MEMORY])
        self._pulls = Counter({subset: self._pulls[subset] for subset in self._arms})

    def _decide(self) -> Decision:
        order, reason, gap = self._loop()
        if order is not None and not self._closing:
            awaited = {pull.arm for pull in self._pending}
            arm = next((arm for arm in order if arm.subset not in awaited), None)
            return Decision(arm, range(self._rows), gap=gap)
        for arm in self._top if self._closing else ():
            if arm.asked < self._rows:
                return Decision(arm, range(arm.asked, self._rows), gap=gap)
        return Decision(reason=reason, gap=gap)

    def _loop(self) -> tuple[list[Arm] | None, StopReason, float | None]:
        """The arms of U_t ∪ N_t, best pull first, or why the loop ends; and B(s, b)."""
        search = self.problem.search
        arms = self._top + self._challengers
        if not self._challengers:
            return None, "exhausted", None
        fit = self._fit()
        xs = self._features(fit, arms)
        means, inner = xs @ fit.model.alpha, fit.model.inner(xs)
        if search.width == "paired":
            widths = ridge.paired_widths(inner, self.round)
        else:
            widths = ridge.printed_widths(inner, self.round, self._tried, search.subset_size)
        gaps = means[:, None] - means + widths
        b, s = ridge.most_ambiguous(gaps, len(self._top))
        gap = float(gaps[s, b])
        if not self._space.left and all(a.asked == self._rows for a in self._arms.values()):
            return None, "exhausted", gap
        if gap <= (EPSILON if search.epsilon is None else search.epsilon):
            return None, self._settled(), gap
        if not self._affordable():
            return None, "budget", gap
        order = [arms[a] for a in np.argsort(ridge.variance_after(inner, b, s), kind="stable")]
        first = [arm for arm in arms if arm.subset == self._current and not arm.asked]
        return first + order, "budget", gap

    def _affordable(self) -> bool:
        """Whether the budget pays for another round, and then for re-scoring U_t."""
        budget = self.problem.budget
        rescoring = sum(self._rows - arm.asked for arm in self._top)
        rounds = self.round + len(self._pending)
        return (
            self.spent + self._rows + rescoring <= budget
            and rounds < ROUNDS_PER_PULL * budget / self._rows
        )

    def _fit(self) -> Fit:
        exemplars = dict.fromkeys(e for subset in self._arms for e in subset)
        told = [arm for arm in self._arms.values() if arm.usable and arm.scored_on]
        awaited = [self._arms[pull.arm] for pull in self._pending]
        model = Ridge(len(exemplars), len(told) + len(awaited))
        fit = Fit({exemplar: column for column, exemplar in enumerate(exemplars)}, model)
        for arm, x in zip(told, self._features(fit, told), strict=True):
            model.update(x, arm.mean, self._pulls[arm.subset])
        for x in self._features(fit, awaited):
            model.update(x, None)
        return fit

    def _features(self, fit: Fit, arms: list[Arm]) -> Array:
        """x_a(i): exemplar i's mean cosine similarity to the validation inputs, if it is in a."""
        exemplars = [e for arm in arms for e in arm.subset]
        owners = [a for a, arm in enumerate(arms) for _ in arm.subset]
        xs = np.zeros((len(arms), len(fit.columns)))
        xs[owners, [fit.columns[e] for e in exemplars]] = self._similarity(exemplars)
        return xs

    def _similarity(self, exemplars: list[int]) -> Array:
        vectors = self.problem.pool_vectors[exemplars].astype(np.float64)
        similarity: Array = vectors @ self._centre
        return similarity

    def _means(self, fit: Fit, arms: list[Arm]) -> dict[Arm, float]:
        return dict(zip(arms, self._features(fit, arms) @ fit.model.alpha, strict=True))

    def ranking(self) -> list[Ranked]:
        """U_t by its scores. Until those are all in, the best other arms pulled fill it up."""
        scored = [arm for arm in self._arms.values() if arm.usable and arm.scored_on]
        scored.sort(key=lambda arm: (arm in self._top, arm.mean), reverse=True)
        best = scored[: self.problem.search.top_m]
        best.sort(key=lambda arm: (len(arm.scores), arm.mean), reverse=True)
        return [arm.ranked() for arm in best]

    def effects(self) -> dict[int, float]:
        """An exemplar's share of ρ̂, less that of the average exemplar tried."""
        fit = self._fit()
        scored = (arm for arm in self._arms.values() if arm.usable and arm.scored_on)
        tried = list(dict.fromkeys(e for arm in scored for e in arm.subset))
        shares = fit.model.alpha[[fit.columns[e] for e in tried]] * self._similarity(tried)
        average = shares.sum() / max(len(tried), 1)
        return dict(zip(tried, (shares - average).tolist(), strict=True))

    def belief(self) -> Belief:
        fit = self._fit()
        shown = list(dict.fromkeys(e for arm in self._top + self._challengers for e in arm.subset))
        columns = [fit.columns[exemplar] for exemplar in shown]
        units = np.zeros((len(shown), len(fit.columns)))
        units[range(len(shown)), columns] = 1
        return Belief(
            [Feature("exemplar", exemplar) for exemplar in shown],
            fit.model.alpha[columns],
            fit.model.inner(units),
            [arm.subset for arm in self._top],
            [arm.subset for arm in self._challengers],
        )


def _viable(arm: Arm) -> bool:
    """Whether the arm is worth pulling.

    An arm whose every call failed has no reward, and pulling it again would replay that.
    """
    return arm.usable and (arm.scored_on > 0 or not arm.scores)
