"""CASE on single calls: a Bayesian linear model, small pulls, and the leader settled first."""

import numpy as np

from app.selection.arm import Arm
from app.selection.features import Array, LabelFeatures
from app.selection.search import Decision, Search
from app.selection.strategy import Belief, Feature, Problem, Ranked, State

PULL_ROWS = 10


class Case(Search):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._setup()

    def _setup(self) -> None:
        sample = [self._space.at(i) for i in range(min(150, self._space.size))]
        self._features = LabelFeatures(self.problem, sample)
        self._x: dict[Arm, Array] = {}

    def _load(self, state: State) -> None:
        self._setup()

    def _advance(self) -> None:
        self._drop(arm for arm in self._arms.values() if not arm.usable)
        if len(self._arms) > 200:
            arms, mean, cov = self._posterior()
            hope = mean + 1.5 * np.sqrt(np.diag(cov))
            hope += [bool(arm.asked) and self.round < 150 for arm in arms]
            self._drop(arms[a] for a in np.argsort(hope)[: len(arms) - 200])
        self._draw(max(self.problem.search.challengers, 150 - len(self._arms)))

    def _posterior(self) -> tuple[list[Arm], Array, Array]:
        arms = [arm for arm in self._arms.values() if arm.usable]
        self._x = {a: self._x[a] if a in self._x else self._features(a.subset) for a in arms}
        x = np.array(list(self._x.values()))
        columns = {e: c for c, e in enumerate({e for arm in arms for e in arm.subset})}
        member = np.zeros((len(arms), len(columns)))
        depth = max(arm.asked for arm in arms)
        seen, asked, y = np.zeros((3, len(arms), depth))
        mu = 0.5 + 0.03 * x[:, -1]
        for a, arm in enumerate(arms):
            member[a, [columns[e] for e in arm.subset]] = 1
            asked[a, len(arm.scores) : arm.asked] = 1
            seen[a, : len(arm.scores)] = [s is not None for s in arm.scores]
            y[a, : len(arm.scores)] = [0 if s is None else s - mu[a] for s in arm.scores]
        size = np.sqrt(member.sum(1))
        k = 0.09 + 0.04**2 * member @ member.T / np.outer(size, size) + 0.0036 * np.eye(len(arms))
        k += 0.0009 * (x[:, :-1] @ x[:, :-1].T / (x.shape[1] - 1) + np.outer(x[:, -1], x[:, -1]))
        out = []
        for m in (seen, seen + asked):
            d = 1 / (m.sum(0) + 0.38**2 / 0.25**2)
            lam = (np.diag(m.sum(1)) - m * d @ m.T) / 0.38**2
            h = (y.sum(1) - m @ (d * y.sum(0))) / 0.38**2
            g = k @ np.linalg.inv(np.eye(len(arms)) + lam @ k)
            out.append((mu + g @ h, g))
        return arms, out[0][0], out[1][1]

    def _decide(self) -> Decision:
        if not any(arm.usable for arm in self._arms.values()):
            return Decision(reason="exhausted")
        arms, mean, cov = self._posterior()
        open_ = np.array([arm.asked < self._rows for arm in arms])
        gap = None
        for b in np.argsort(-mean)[: self.problem.search.top_m]:
            if not open_.any():
                break
            index = mean - mean[b] + 1.5 * np.sqrt(np.abs(np.diag(cov) + cov[b, b] - 2 * cov[b]))
            index[~open_] = index[b] = -np.inf
            s = int(index.argmax())
            gap = max(float(index[s]), -1.0)
            closed = gap <= (self.problem.search.epsilon or 0)
            if closed and not open_[b]:
                continue
            arm = arms[b] if closed or arms[b].asked < arms[s].asked else arms[s]
            first = self._arms.get(self._current)
            arm = first if first and not first.asked else arm
            return Decision(arm, range(arm.asked, min(arm.asked + PULL_ROWS, self._rows)), gap=gap)
        return Decision(reason=self._settled() if open_.any() else "exhausted", gap=gap)

    def ranking(self) -> list[Ranked]:
        if not any(arm.usable for arm in self._arms.values()):
            return []
        arms, mean, cov = self._posterior()
        order = (arms[a] for a in np.argsort(0.5 * np.sqrt(np.diag(cov)) - mean))
        return [arm.ranked() for arm in order if arm.scored_on][: self.problem.search.top_m]

    def effects(self) -> dict[int, float]:
        return {e: 0.0 for arm in self._arms.values() if arm.scored_on for e in arm.subset}

    def belief(self) -> Belief:
        top = [ranked.subset for ranked in self.ranking()]
        return Belief([Feature("intercept")], np.array([0.5]), np.array([[0.09]]), top, [])
