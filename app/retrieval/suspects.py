"""Finds the rows whose label the other rows speak against."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from app.retrieval.fit import Regression
from casebook.retrieval.term_index import Floats

_FEWEST_ROWS = 50
"""In a smaller pool, most of the rows listed would be right."""
_LEAST_WRONG, _MOST_WRONG = 1e-4, 0.3
_EVIDENCE = 1.35
"""The gain in log-likelihood that allowing for mistakes exceeds by chance in 5% of clean pools."""
_CHUNK_ROWS = 4000
"""The first chunk is also the sample that calibrates the guesses."""


def find_suspects(regression: Regression) -> dict[int, int]:
    """The positions whose label is more likely wrong than right, the most doubtful first.

    Each has the position of a row with the label that the other rows speak for.
    """
    labels = regression.answers.matrix
    size, kinds = labels.shape
    # No other row can speak for a label that only one has.
    judged = np.flatnonzero(labels @ (labels.getnnz(axis=0) > 1))
    if kinds < 2 or size < _FEWEST_ROWS or not len(judged):
        return {}
    guess, odds = regression.left_out_guesser(), np.zeros(size)
    suggested = np.zeros(size, np.intp)
    shuffled = np.random.default_rng(0).permutation(judged)
    for start in range(0, len(shuffled), _CHUNK_ROWS):
        at = shuffled[start : start + _CHUNK_ROWS]
        guesses, given = guess(at), labels[at].indices
        if not start:
            sharpness, share = _calibrated(guesses, given)
        right, wrong = _log_chances(guesses, given, sharpness, share)
        odds[at] = wrong - right
        suggested[at] = np.where(np.arange(kinds) == given[:, None], -np.inf, guesses).argmax(
            axis=1
        )
    suspects = np.flatnonzero(odds > 0)
    suspects = suspects[np.argsort(-odds[suspects], kind="stable")]
    with_label = np.ravel(labels.argmax(axis=0))
    return dict(zip(suspects.tolist(), with_label[suggested[suspects]].tolist(), strict=True))


def _log_chances(
    guesses: Floats, given: NDArray[np.intp], sharpness: float, share: float
) -> tuple[Floats, Floats]:
    """The log probabilities that a row has its label rightly, and that it has it by mistake.

    They are those of (1 − ε) p and ε (1 − p) / (K − 1).
    p is softmax(sharpness × guess) at that label, ε the share of mistakes, K the number of labels.
    """
    log_p = special.log_softmax(sharpness * guesses, axis=1)[np.arange(len(given)), given]
    others = np.maximum(-np.expm1(log_p), 1e-12) / (guesses.shape[1] - 1)
    return np.log1p(-share) + log_p, np.log(share * others)


def _calibrated(guesses: Floats, given: NDArray[np.intp]) -> tuple[float, float]:
    """The sharpness and ε under which the labels are likeliest, so that no threshold is tuned.

    In a small pool, weak guesses look much like wrong labels. So ε stays least without evidence.
    """

    def loss(logs: Floats) -> float:
        return -float(np.logaddexp(*_log_chances(guesses, given, *np.exp(logs))).sum())

    sharp, least = np.log([0.1, 200]), np.log(_LEAST_WRONG)
    clean = optimize.minimize_scalar(lambda log: loss(np.array([log, least])), bounds=sharp)
    bounds = [sharp, (least, np.log(_MOST_WRONG))]
    options = {"xatol": 0.02, "fatol": 0.01}
    noisy = optimize.minimize(
        loss,
        np.log([8, 0.02]),
        method="Nelder-Mead",
        bounds=bounds,
        options=options,
    )
    sharpness, share = np.exp(noisy.x if clean.fun - noisy.fun > _EVIDENCE else [clean.x, least])
    return float(sharpness), float(share)
