"""The linear model of `case`: score(a, j) = αᵀx_a + residual(a) + difficulty(j) + noise."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.selection.arm import Arm
from app.selection.calls import Calls
from app.selection.features import Features, exemplar_overlap
from app.selection.mismatch import ANSWER_ROWS, mismatch
from app.selection.posterior import Posterior
from app.selection.ridge import Array
from app.selection.strategy import Feature, Problem
from app.selection.tuning import Normal, Tuning


class Prior:
    """The part of the model that no reply changes."""

    def __init__(self, arms: Sequence[Arm], features: Features, tuning: Tuning) -> None:
        self.arms = arms
        self.features = features
        self.tuning = tuning
        subsets = [arm.subset for arm in arms]
        self.described = features.describe(subsets)
        self.sparse_kernel = tuning.exemplar**2 * exemplar_overlap(subsets)
        self.sparse_kernel += tuning.residual**2 * np.eye(len(arms))


class Quality:
    """The posterior over the arms' mean scores, from the calls told so far."""

    def __init__(self, prior: Prior, problem: Problem) -> None:
        self.arms = prior.arms
        self._prior = prior
        self._tuning = tuning = prior.tuning
        rows = len(problem.row_vectors)
        calls = Calls(self.arms, rows)
        self._named = {
            "intercept": (np.ones(len(self.arms)), tuning.intercept),
            f"{prior.features.kind}_balance": (prior.described.balance, tuning.balance),
            "typicality": (prior.described.typicality, tuning.typicality),
        }
        if problem.row_labels is not None:
            early = calls if calls.seen.shape[1] <= ANSWER_ROWS else Calls(self.arms, ANSWER_ROWS)
            shares = prior.features.row_shares
            distance = mismatch(early, prior.described, problem.row_labels, shares, tuning)
            self._named["answer_mismatch"] = (distance - distance.mean(), tuning.mismatch)

        columns, priors = zip(*self._named.values(), strict=True)
        priors += (Normal(0, tuning.labels),) * prior.described.labels.shape[1]
        self.dense: Array = np.column_stack([*columns, prior.described.labels])
        """The arms' features, but for the exemplars' own."""
        self._weight_means = np.array([normal.mean for normal in priors])
        self._weight_variances = np.array([normal.deviation**2 for normal in priors])
        self._kernel = self.dense * self._weight_variances @ self.dense.T + prior.sparse_kernel

        self.posterior = self._given(calls.seen)
        expected = self.dense @ self._weight_means
        owners = zip((calls.arm, calls.row), calls.seen.shape, strict=True)
        sums = (np.bincount(owner, calls.score, count).astype(float) for owner, count in owners)
        self._surprise = self.posterior.surprise(expected, *sums)
        self.means = self.posterior.means(expected, self._surprise)

    def _given(self, seen: Array) -> Posterior:
        return Posterior(self._kernel, seen, self._tuning.noise, self._tuning.row_difficulty)

    def as_asked(self) -> Posterior:
        """The variances as if every call asked for had a score.

        That counts pending calls, so that overlapping pulls spread out, and failed ones, so that
        an arm whose calls all fail is not tried for ever.
        """
        asked = np.array([arm.asked for arm in self.arms])
        return self._given((np.arange(asked.max()) < asked[:, None]).astype(np.float64))

    def effects(self, shots: int) -> dict[int, float]:
        """α̂ of each exemplar that has been scored, times its feature in a subset of `shots`."""
        effects: dict[int, float] = defaultdict(float)
        for a, surprise in zip(
            self.posterior.observed.tolist(), self._surprise.tolist(), strict=True
        ):
            subset = self.arms[a].subset
            for exemplar in subset:
                effects[exemplar] += self._tuning.exemplar**2 * surprise / len(subset) ** 0.5
        return {exemplar: weight / shots**0.5 for exemplar, weight in effects.items()}

    def weights(self, shown: Sequence[int]) -> tuple[list[Feature], Array, Array]:
        """The features that the `shown` arms have, and α̂ and V̂⁻¹ on those."""
        kind, labels = self._prior.features.kind, range(self._prior.features.count)
        names = [
            *self._named,
            *(f"{part}_{kind}:{c}" for part in ("count", "last") for c in labels),
        ]
        kept = np.count_nonzero(self.dense[list(shown)], axis=0) > 0
        kept[: len(self._named)] = True
        exemplars = list(dict.fromkeys(e for a in shown for e in self.arms[a].subset))
        own = np.zeros((len(self.arms), len(exemplars)))
        for a, arm in enumerate(self.arms):
            own[a] = np.isin(exemplars, arm.subset) / len(arm.subset) ** 0.5

        features = [Feature(names[column]) for column in np.flatnonzero(kept)]
        features += [Feature("exemplar", exemplar) for exemplar in exemplars]
        means = np.pad(self._weight_means[kept], (0, len(exemplars)))
        variances = np.append(
            self._weight_variances[kept], np.full(len(exemplars), self._tuning.exemplar**2)
        )
        cross = (np.hstack([self.dense[:, kept], own]) * variances)[self.posterior.observed].T
        v_inv = np.diag(variances) - cross @ self.posterior.narrowing @ cross.T
        return features, means + cross @ self._surprise, (v_inv + v_inv.T) / 2
