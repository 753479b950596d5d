"""Estimates each arm's label bias: how far its answers stray from the labels' true shares.

Much of what makes one subset worse than another is that it biases the model toward some labels. A
bias shows in every answer, right or wrong, so a few calls measure it far better than they measure
the score. The model here: a share κ of answers is known, and the rest are guesses that follow
the arm's bias. That is drawn toward the labels that the arm shows, the last above all (Zhao et
al., "Calibrate Before Use", 2021), so arms that were never pulled have one too.
"""

import numpy as np

from app.selection.arm import Observations
from app.selection.features import Described, Labels, tally
from app.selection.posterior import Posterior
from app.selection.ridge import Array
from app.selection.tuning import Tuning

ANSWER_ROWS = 100
"""A bias is clear after this many of an arm's answers."""
KNOWN_PRIOR = 0.2
KNOWN_PRIOR_CALLS = 10


class LabelBias:
    """How much more often than it should each arm answers each class: a label, or none.

    Arrays have a row for each arm, and a column for each label and then one for no label.
    """

    def __init__(
        self,
        calls: Observations,
        arms: Described,
        row_labels: Labels,
        shares: Array,
        tuning: Tuning,
    ) -> None:
        self._arms, self._shares, self._tuning = arms, shares, tuning
        self._known = _known_share(calls, min(float(shares @ shares), 0.99))
        self._sums = _excess_answers(calls, row_labels, shares, self._known)

        kernel = tuning.bias_of_all**2 + tuning.bias_of_labels**2 * arms.labels @ arms.labels.T
        kernel += tuning.bias_of_arm**2 * np.eye(len(kernel))
        posterior = Posterior(kernel, calls.seen, 1, tuning.bias_of_row)
        expected = self._fitted_patterns(posterior)
        biases = posterior.means(expected, posterior.dual_weights(expected, *self._sums))
        self._to_labels, to_none = np.hsplit(biases, [len(shares)])
        self._to_none = to_none.ravel()
        self._variances = posterior.variances

    def mismatch(self) -> Array:
        """Each arm's expected total variation distance from the true shares."""
        # √(mean² + variance) stands for E|bias|, so that an untried arm is not taken to have none.
        guessed = 1 - self._known
        weight = self._tuning.bias_variance_weight * guessed
        squares = self._to_labels**2 + weight * np.outer(self._variances, self._shares**2)
        distance: Array = (np.sqrt(squares).sum(axis=1) + self._to_none) / 2
        return distance

    def chance(self) -> Array:
        """What each arm's bias adds to the chance that a blind guess is right."""
        return self._to_labels @ self._shares

    def _pattern(self, shown: Array) -> Array:
        """The biases if guesses followed `shown` in full."""
        to_labels = (1 - self._known) * (shown - shown.mean(axis=0))
        return np.column_stack([to_labels, np.zeros(len(shown))])

    def _fitted_patterns(self, posterior: Posterior) -> Array:
        """Fit how far this model follows the last label and the labels shown, and return the
        biases that this predicts. The two weights are shared by all labels."""
        tuning = self._tuning
        last = self._pattern(tuning.bias_to_last * self._arms.last)
        shown = self._pattern(self._arms.shares)
        prior = last + tuning.bias_to_shown.mean * shown
        # Scaled so that each weight's prior is the standard normal.
        patterns = np.stack(
            [tuning.bias_to_last_factor * last, tuning.bias_to_shown.deviation * shown]
        )
        observed = patterns[:, posterior.observed]
        xs = observed.reshape(2, -1)
        precision = np.eye(2) + xs @ (posterior.inverse_covariance @ observed).reshape(2, -1).T
        target = xs @ posterior.dual_weights(prior, *self._sums).ravel()
        on_last, on_shown = np.linalg.solve(precision, target)
        fitted: Array = prior + on_last * patterns[0] + on_shown * patterns[1]
        return fitted


def _known_share(calls: Observations, chance: float) -> float:
    """κ: the mean score above chance, as a share of the most that it could be."""
    above = (calls.score - chance).sum() / (1 - chance) + KNOWN_PRIOR * KNOWN_PRIOR_CALLS
    return max(float(above) / (len(calls.score) + KNOWN_PRIOR_CALLS), 0.0)


def _excess_answers(
    calls: Observations, row_labels: Labels, shares: Array, known: float
) -> tuple[Array, Array]:
    """Answers of each class beyond those expected of a model with no bias, by arm and by row."""
    no_label = len(shares)
    answers = np.where((calls.answer < 0) | (calls.answer >= no_label), no_label, calls.answer)

    def excess(owner: Labels, owners: int) -> Array:
        given = tally(owner, answers, owners, no_label + 1)
        true = tally(owner, row_labels[calls.row], owners, no_label + 1)
        return given - known * true - (1 - known) * np.outer(given.sum(axis=1), [*shares, 0])

    arms, rows = calls.seen.shape
    return excess(calls.arm, arms), excess(calls.row, rows)
