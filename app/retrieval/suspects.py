"""Finds the rows whose label the other rows speak against."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from app.retrieval.fit import Regression
from casebook._domain.values import Vectors
from casebook._retrieval.term_index import Floats

_FEWEST_ROWS = 20
_MOST_WRONG = 0.3
_ROWS_TO_CALIBRATE = 4000
_CHUNK_ROWS = 2000


def find_suspects(
    inputs: Sequence[str], labels: Sequence[str], vectors: Vectors, numbers: NDArray[np.intp]
) -> NDArray[np.intp]:
    """The positions whose label is more likely wrong than right, the most doubtful first."""
    names, given, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(names) < 2 or len(labels) < _FEWEST_ROWS:
        return np.empty(0, np.intp)
    regression = Regression(inputs, labels, vectors, numbers, has_labels=True)
    targets = np.eye(len(names), dtype=np.float32)[given[regression.rows]]
    guess = regression.left_out_guesser(targets)
    sample = np.random.default_rng(0).permutation(len(labels))[:_ROWS_TO_CALIBRATE]
    sharpness, share = _calibrated(guess(sample), given[sample])
    odds = np.empty(len(labels))
    for start in range(0, len(labels), _CHUNK_ROWS):
        at = np.arange(start, min(start + _CHUNK_ROWS, len(labels)))
        right, wrong = _log_chances(guess(at), given[at], sharpness, share)
        odds[at] = wrong - right
    # No other row can speak for a label that only one has.
    suspects = np.flatnonzero((odds > 0) & (counts[given] > 1))
    return suspects[np.argsort(-odds[suspects], kind="stable")]


def _log_chances(
    guesses: Floats, given: NDArray[np.intp], sharpness: float, share: float
) -> tuple[Floats, Floats]:
    """That a row has its label rightly, (1 − ε) p, and by mistake, ε (1 − p) / (K − 1).

    p is softmax(sharpness × guess) at that label, ε the share of mistakes, K the number of labels.
    """
    log_p = special.log_softmax(sharpness * guesses, axis=1)[np.arange(len(given)), given]
    others = np.maximum(-np.expm1(log_p), 1e-12) / (guesses.shape[1] - 1)
    return np.log1p(-share) + log_p, np.log(share * others)


def _calibrated(guesses: Floats, given: NDArray[np.intp]) -> tuple[float, float]:
    """The sharpness and ε under which the labels are likeliest, so that no threshold is tuned."""

    def surprise(logs: Floats) -> float:
        return -float(np.logaddexp(*_log_chances(guesses, given, *np.exp(logs))).mean())

    bounds = np.log([(0.1, 200), (1e-4, _MOST_WRONG)])
    best = optimize.minimize(surprise, np.log([8, 0.02]), method="Nelder-Mead", bounds=bounds)
    return float(np.exp(best.x[0])), float(np.exp(best.x[1]))
