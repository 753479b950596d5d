"""The linear model of `case`: score(a, j) = αᵀx_a + residual(a) + difficulty(j) + noise."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.selection.arm import Arm, Observations
from app.selection.features import Features, exemplar_overlap
from app.selection.label_bias import ANSWER_ROWS, LabelBias
from app.selection.posterior import Posterior
from app.selection.ridge import Array
from app.selection.strategy import Feature, Problem
from app.selection.tuning import Normal, Tuning


class Design:
    """The part of the model that no reply changes."""

    def __init__(self, arms: Sequence[Arm], features: Features) -> None:
        self.arms = arms
        self.features = features
        subsets = [arm.subset for arm in arms]
        self.described = features.describe(subsets)
        self.overlap = exemplar_overlap(subsets)


class ScoreModel:
    """The posterior over the arms' mean scores, from the calls told so far."""

    def __init__(self, design: Design, problem: Problem, tuning: Tuning) -> None:
        self.arms = design.arms
        self._design = design
        self._tuning = tuning
        calls = Observations(self.arms, len(problem.row_vectors))
        self._named = self._named_features(calls, problem)
        self.dense: Array = np.column_stack([*self._named.values(), design.described.labels])
        """The arms' features, but for the exemplars' own."""
        arm_count, row_count = calls.seen.shape
        arm_sums = np.bincount(calls.arm, calls.score, arm_count).astype(float)
        row_sums = np.bincount(calls.row, calls.score, row_count).astype(float)

        self._weight_means, self._weight_variances = self._weight_priors()
        expected = self.dense @ self._weight_means
        self._kernel = tuning.exemplar**2 * design.overlap
        self._kernel[np.diag_indices_from(self._kernel)] += tuning.residual**2
        self._kernel += self.dense * self._weight_variances @ self.dense.T
        self.posterior = self._given(calls.seen)
        self._dual_weights = self.posterior.dual_weights(expected, arm_sums, row_sums)
        self.means = self.posterior.means(expected, self._dual_weights)

    def _named_features(self, calls: Observations, problem: Problem) -> dict[str, Array]:
        features, described = self._design.features, self._design.described
        named = {
            "intercept": np.ones(len(self.arms)),
            f"{features.kind}_balance": described.balance,
            "typicality": described.typicality,
        }
        if problem.row_labels is None:
            return named
        if max(len(arm.scores) for arm in self.arms) > ANSWER_ROWS:
            calls = Observations(self.arms, ANSWER_ROWS)
        bias = LabelBias(calls, described, problem.row_labels, features.row_shares, self._tuning)
        answered = {"answer_mismatch": bias.mismatch(), "answer_chance": bias.chance()}
        return named | {name: column - column.mean() for name, column in answered.items()}

    def _weight_priors(self) -> tuple[Array, Array]:
        """The mean and the variance of the weight on each column of `dense`."""
        tuning = self._tuning
        by_name = {
            "intercept": tuning.intercept,
            f"{self._design.features.kind}_balance": tuning.balance,
            "typicality": tuning.typicality,
            "answer_mismatch": tuning.mismatch,
            "answer_chance": tuning.chance,
        }
        normals = [by_name[name] for name in self._named]
        normals += [Normal(0, tuning.labels)] * (self.dense.shape[1] - len(normals))
        return np.array([n.mean for n in normals]), np.array([n.deviation**2 for n in normals])

    def _given(self, seen: Array) -> Posterior:
        return Posterior(self._kernel, seen, self._tuning.noise, self._tuning.row_difficulty)

    def as_asked(self) -> Posterior:
        """A posterior whose variances are as if every call asked for had a score.

        That counts pending calls, so that overlapping pulls spread out, and failed ones, so that
        an arm whose calls all fail is not tried for ever.
        """
        asked = np.array([arm.asked for arm in self.arms])
        return self._given((np.arange(asked.max()) < asked[:, None]).astype(np.float64))

    def effects(self, shots: int) -> dict[int, float]:
        """α̂ of each exemplar that has been scored, times its feature in a subset of `shots`."""
        effects: dict[int, float] = defaultdict(float)
        observed = self.posterior.observed.tolist()
        for a, weight in zip(observed, self._dual_weights.tolist(), strict=True):
            subset = self.arms[a].subset
            share = self._tuning.exemplar**2 * weight / len(subset) ** 0.5
            for exemplar in subset:
                effects[exemplar] += share
        return {exemplar: weight / shots**0.5 for exemplar, weight in effects.items()}

    def weights(self, shown: Sequence[int]) -> tuple[list[Feature], Array, Array]:
        """The features that the `shown` arms have, and α̂ and V̂⁻¹ on those."""
        kind, labels = self._design.features.kind, range(self._design.features.count)
        names = [
            *self._named,
            *(f"{part}_{kind}:{c}" for part in ("count", "last") for c in labels),
        ]
        always_shown = np.isin(names, list(self._named))
        kept = always_shown | self.dense[list(shown)].any(axis=0)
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
        v_inv = np.diag(variances) - cross @ self.posterior.inverse_covariance @ cross.T
        return features, means + cross @ self._dual_weights, (v_inv + v_inv.T) / 2
