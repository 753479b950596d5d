"""How far an arm's answers stray from the labels' true shares.

Much of what makes one subset worse than another is that it leans the model toward some labels. A
lean shows in every answer, right or wrong, so a few calls measure it far better than they measure
the score. The model here: a share κ of answers is known, and the rest are guesses that follow
the arm's lean. An arm's lean is drawn toward the label that it shows last (Zhao et al.,
"Calibrate Before Use", 2021), so arms that were never pulled have one too.
"""

import numpy as np

from app.selection.calls import Calls
from app.selection.features import Described, Labels
from app.selection.posterior import Posterior
from app.selection.ridge import Array
from app.selection.tuning import Tuning

ANSWER_ROWS = 100
"""A lean is clear after this many of an arm's answers."""
KNOWN_PRIOR = 0.2
KNOWN_PRIOR_CALLS = 10


def mismatch(
    calls: Calls, arms: Described, row_labels: Labels, shares: Array, tuning: Tuning
) -> Array:
    """Each arm's expected total variation distance from `shares`, with "no label" as a class."""
    known = _known_share(calls, shares)
    guessed = 1 - known
    kernel = tuning.lean_of_all**2 + tuning.lean_of_labels**2 * arms.labels @ arms.labels.T
    kernel += tuning.lean_of_arm**2 * np.eye(len(kernel))
    posterior = Posterior(kernel, calls.seen, 1, tuning.lean_of_row)

    labels = len(shares)
    shown = tuning.lean_to_shown * arms.shares + tuning.lean_to_last * arms.last
    prior = np.zeros((len(kernel), labels + 1))
    prior[:, :labels] = guessed * (shown - shown.mean(axis=0))
    answers = np.where((calls.answer < 0) | (calls.answer >= labels), labels, calls.answer)

    def excess(owner: Labels, owners: int) -> Array:
        """Answers of each class beyond those expected of a model with no lean."""
        given = _tally(owner, answers, owners, labels + 1)
        true = _tally(owner, row_labels[calls.row], owners, labels + 1)
        return given - known * true - guessed * np.outer(given.sum(axis=1), [*shares, 0])

    sums = list(map(excess, (calls.arm, calls.row), calls.seen.shape))
    # Models differ in how far they follow the exemplars: one weight, shared by all labels.
    pattern = prior[posterior.observed]
    precision = 1 / tuning.lean_strength**2 + np.vdot(pattern, posterior.narrowing @ pattern)
    prior *= 1 + np.vdot(pattern, posterior.surprise(prior, *sums)) / precision
    lean = posterior.means(prior, posterior.surprise(prior, *sums))
    # √(mean² + variance) stands for E|lean|, so that an untried arm is not taken to have none.
    doubt = tuning.lean_doubt * guessed * np.outer(posterior.variances(), shares**2)
    distance: Array = (np.sqrt(lean[:, :labels] ** 2 + doubt).sum(axis=1) + lean[:, labels]) / 2
    return distance


def _known_share(calls: Calls, shares: Array) -> float:
    """κ: the mean score above chance, as a share of the most that it could be."""
    chance = min(float(shares @ shares), 0.99)
    above = (calls.score - chance).sum() / (1 - chance) + KNOWN_PRIOR * KNOWN_PRIOR_CALLS
    return max(float(above) / (len(calls.score) + KNOWN_PRIOR_CALLS), 0.0)


def _tally(owner: Labels, kind: Labels, owners: int, kinds: int) -> Array:
    counts = np.bincount(owner * kinds + kind, minlength=owners * kinds)
    return counts.reshape(owners, kinds).astype(np.float64)
