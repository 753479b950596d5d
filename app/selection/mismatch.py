"""How far an arm's answers stray from the labels' true shares.

Much of what makes one subset worse than another is that it leans the model toward some labels. A
lean shows in every answer, right or wrong, so a few calls measure it far better than they measure
the score. The model here: a share κ of answers is known, and the rest are guesses that follow
the arm's lean. An arm's lean is drawn toward the labels that it shows, the last above all (Zhao et
al., "Calibrate Before Use", 2021), so arms that were never pulled have one too.
"""

import numpy as np

from app.selection.arm import Observations
from app.selection.features import Described, Labels
from app.selection.posterior import Posterior
from app.selection.ridge import Array
from app.selection.tuning import Tuning

ANSWER_ROWS = 100
"""A lean is clear after this many of an arm's answers."""
KNOWN_PRIOR = 0.2
KNOWN_PRIOR_CALLS = 10


class Leans:
    """How much more often than is due each arm answers each class: a label, or none.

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
        self._to_shown = self._pattern(arms.shares)
        self._sums = _excess_answers(calls, row_labels, shares, self._known)

        kernel = tuning.lean_of_all**2 + tuning.lean_of_labels**2 * arms.labels @ arms.labels.T
        kernel += tuning.lean_of_arm**2 * np.eye(len(kernel))
        posterior = Posterior(kernel, calls.seen, 1, tuning.lean_of_row)
        expected = self._fitted_patterns(posterior)
        leans = posterior.means(expected, posterior.surprise(expected, *self._sums))
        self._to_labels, to_none = np.hsplit(leans, [len(shares)])
        self._to_none = to_none.ravel()
        self._variances = posterior.variances()

    def mismatch(self) -> Array:
        """Each arm's expected total variation distance from the true shares."""
        # √(mean² + variance) stands for E|lean|, so that an untried arm is not taken to have none.
        guessed = 1 - self._known
        doubt = self._tuning.lean_doubt * guessed * np.outer(self._variances, self._shares**2)
        distance: Array = (np.sqrt(self._to_labels**2 + doubt).sum(axis=1) + self._to_none) / 2
        return distance

    def chance(self) -> Array:
        """What each arm's lean adds to the chance that a blind guess is right."""
        return self._to_labels @ self._shares

    def _pattern(self, shown: Array) -> Array:
        """The leans if guesses followed `shown` in full."""
        to_labels = (1 - self._known) * (shown - shown.mean(axis=0))
        return np.column_stack([to_labels, np.zeros(len(shown))])

    def _fitted_patterns(self, posterior: Posterior) -> Array:
        """Models differ in how far they follow the exemplars: two weights, shared by all labels.

        The normal equations are solved by Cramer's rule. With no `to_shown`, that rounds as
        version 1 did, and rounding decides between arms that tie.
        """
        to_shown = self._tuning.lean_to_shown
        last = self._pattern(self._tuning.lean_to_last * self._arms.last)
        shown = to_shown.deviation * self._to_shown
        x, z = last[posterior.observed], shown[posterior.observed]
        xx = 1 / self._tuning.lean_strength**2 + np.vdot(x, posterior.narrowing @ x)
        zz = 1 + np.vdot(z, posterior.narrowing @ z)
        xz = np.vdot(x, posterior.narrowing @ z)
        surprise = posterior.surprise(last + to_shown.mean * self._to_shown, *self._sums)
        xy, zy = np.vdot(x, surprise), np.vdot(z, surprise)
        determinant = xx * zz - xz**2
        fitted: Array = last * (1 + (zz * xy - xz * zy) / determinant)
        fitted += to_shown.mean * self._to_shown + shown * (xx * zy - xz * xy) / determinant
        return fitted


def _known_share(calls: Observations, chance: float) -> float:
    """κ: the mean score above chance, as a share of the most that it could be."""
    above = (calls.score - chance).sum() / (1 - chance) + KNOWN_PRIOR * KNOWN_PRIOR_CALLS
    return max(float(above) / (len(calls.score) + KNOWN_PRIOR_CALLS), 0.0)


def _excess_answers(
    calls: Observations, row_labels: Labels, shares: Array, known: float
) -> tuple[Array, Array]:
    """Answers of each class beyond those expected of a model with no lean, by arm and by row."""
    no_label = len(shares)
    answers = np.where((calls.answer < 0) | (calls.answer >= no_label), no_label, calls.answer)

    def excess(owner: Labels, owners: int) -> Array:
        given = _tally(owner, answers, owners, no_label + 1)
        true = _tally(owner, row_labels[calls.row], owners, no_label + 1)
        return given - known * true - (1 - known) * np.outer(given.sum(axis=1), [*shares, 0])

    arms, rows = calls.seen.shape
    return excess(calls.arm, arms), excess(calls.row, rows)


def _tally(owner: Labels, kind: Labels, owners: int, kinds: int) -> Array:
    counts = np.bincount(owner * kinds + kind, minlength=owners * kinds)
    return counts.reshape(owners, kinds).astype(np.float64)
