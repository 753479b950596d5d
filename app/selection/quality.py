"""The linear model of `case`: score(a, j) = αᵀx_a + residual(a) + difficulty(j) + noise."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.selection.arm import Arm, Observations
from app.selection.evidence import weighed
from app.selection.features import Features, exemplar_overlap
from app.selection.mismatch import ANSWER_ROWS, Leans
from app.selection.posterior import Likelihood, Posterior
from app.selection.ridge import Array
from app.selection.strategy import Feature, Problem
from app.selection.tuning import ABSENT, Normal, ScorePriors, Tuning


class Design:
    """The part of the model that no reply changes."""

    def __init__(self, arms: Sequence[Arm], features: Features) -> None:
        self.arms = arms
        self.features = features
        subsets = [arm.subset for arm in arms]
        self.described = features.describe(subsets)
        self.overlap = exemplar_overlap(subsets)


class Quality:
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

        self.priors = self._weighed(calls.seen, arm_sums, row_sums)
        self._weight_means, self._weight_variances = self._weight_priors(self.priors)
        expected, self._kernel = self._moments(self.priors, self.dense, design.overlap)
        self.posterior = self._given(calls.seen)
        self._surprise = self.posterior.surprise(expected, arm_sums, row_sums)
        self.means = self.posterior.means(expected, self._surprise)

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
        leans = Leans(calls, described, problem.row_labels, features.row_shares, self._tuning)
        answered = {"answer_mismatch": leans.mismatch()}
        if any(each.priors.chance != ABSENT for each in self._tuning.scores.values()):
            answered["answer_chance"] = leans.chance()
        return named | {name: column - column.mean() for name, column in answered.items()}

    def _weight_priors(self, priors: ScorePriors) -> tuple[Array, Array]:
        """The mean and the variance of the weight on each column of `dense`."""
        by_name = {
            "intercept": self._tuning.intercept,
            f"{self._design.features.kind}_balance": priors.balance,
            "typicality": priors.typicality,
            "answer_mismatch": priors.mismatch,
            "answer_chance": priors.chance,
        }
        normals = [by_name[name] for name in self._named]
        normals += [Normal(0, priors.labels)] * (self.dense.shape[1] - len(normals))
        return np.array([n.mean for n in normals]), np.array([n.deviation**2 for n in normals])

    def _moments(self, priors: ScorePriors, dense: Array, overlap: Array) -> tuple[Array, Array]:
        """μ and K: the prior mean and covariance of the arms that have these features."""
        means, variances = self._weight_priors(priors)
        kernel = priors.exemplar**2 * overlap
        kernel[np.diag_indices_from(kernel)] += priors.residual**2
        kernel += dense * variances @ dense.T
        return dense @ means, kernel

    def _weighed(self, seen: Array, arm_sums: Array, row_sums: Array) -> ScorePriors:
        likelihood = Likelihood(seen, self._tuning.noise, self._tuning.row_difficulty)
        information, observed = likelihood.information(arm_sums, row_sums), likelihood.observed
        dense, overlap = self.dense[observed], self._design.overlap[np.ix_(observed, observed)]

        def log_evidence(priors: ScorePriors) -> float:
            expected, kernel = self._moments(priors, dense, overlap)
            fit, complexity = likelihood.evidence(kernel, expected, information)
            return fit - complexity

        return weighed(self._tuning.scores, log_evidence)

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
                effects[exemplar] += self.priors.exemplar**2 * surprise / len(subset) ** 0.5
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
            self._weight_variances[kept], np.full(len(exemplars), self.priors.exemplar**2)
        )
        cross = (np.hstack([self.dense[:, kept], own]) * variances)[self.posterior.observed].T
        v_inv = np.diag(variances) - cross @ self.posterior.narrowing @ cross.T
        return features, means + cross @ self._surprise, (v_inv + v_inv.T) / 2
