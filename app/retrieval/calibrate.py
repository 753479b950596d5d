"""Calibrates a classifier on the pool's own rows, each guessed without its whole group."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import optimize

from app.retrieval.fit import Positions, Regression
from casebook.retrieval.calibration import Calibration, nearness
from casebook.retrieval.opinion import Doubles, normalised

_MOST_ROWS = 1500
_UNFAMILIAR_SHARE = 0.03
"""Of the task's own inputs: those that are taken for another task's, and so cost a call."""
_PRIOR, _PRIOR_DEVIATIONS = np.array([0.0, 0.0]), np.array([6.0, 1.0])
"""Of the sharpness and the share's weight. It keeps a few rows from making the classifier sure."""
_CHUNK_ROWS = 64


def calibrate(regression: Regression, groups: Sequence[int]) -> Calibration:
    """`groups` has each position's. A near copy in the pool would make any row look easy."""
    sampled = _sampled_groups(regression.fitted_rows, groups)
    at, labels = np.concatenate(sampled), regression.answers.matrix
    log_shares = np.log(labels.getnnz(axis=0) / labels.shape[0])
    guesses = regression.guesses_without(sampled)
    sharpness, share_weight = _likeliest(guesses, log_shares, labels[at].indices)
    least = np.quantile(_nearness(regression, at, np.array(groups)), _UNFAMILIAR_SHARE)
    return Calibration(sharpness, share_weight, float(least))


def _sampled_groups(rows: Positions, groups: Sequence[int]) -> list[Positions]:
    members = defaultdict(list)
    for position in rows.tolist():
        members[groups[position]].append(position)
    listed = [np.array(each[:_MOST_ROWS]) for each in members.values()]
    shuffled = [listed[n] for n in np.random.default_rng(0).permutation(len(listed))]
    return shuffled[: np.searchsorted(np.cumsum(list(map(len, shuffled))), _MOST_ROWS) + 1]


def _likeliest(guesses: Doubles, log_shares: Doubles, given: Positions) -> tuple[float, float]:
    terms = np.stack([guesses, np.broadcast_to(log_shares, guesses.shape)], axis=-1)
    own = terms[np.arange(len(given)), given].sum(axis=0)

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        logs, off = normalised(terms @ weights), (weights - _PRIOR) / _PRIOR_DEVIATIONS
        gradient = np.einsum("rl,rlw->w", np.exp(logs), terms) - own + off / _PRIOR_DEVIATIONS
        return off @ off / 2 - logs[np.arange(len(given)), given].sum(), gradient

    found = optimize.minimize(loss, [5.0, 0.0], jac=True, bounds=[(0, None), (None, None)])
    return float(found.x[0]), float(found.x[1])


def _nearness(regression: Regression, at: Positions, groups: Positions) -> list[float]:
    """Of each of these rows to the rows of other groups."""
    found: list[float] = []
    for start in range(0, len(at), _CHUNK_ROWS):
        rows = at[start : start + _CHUNK_ROWS]
        cosines = regression.cosines(rows)
        cosines[groups[rows, None] == groups] = -1
        found += map(nearness, cosines)
    return found
