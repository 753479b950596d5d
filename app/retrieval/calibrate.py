"""Calibrates a classifier on the pool's own rows, each guessed without its whole group."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np
from scipy import optimize

from app.retrieval.fit import Regression
from app.retrieval.sampling import Positions, sample_groups
from casebook.retrieval.calibration import Calibration, Traits, chance_terms
from casebook.retrieval.opinion import Doubles, normalised

_MOST_ROWS = 1500
_UNFAMILIAR_SHARE = 0.025
"""Of the task's own inputs: those that each of the two limits takes for another task's."""
_LEAST_DEVIATIONS = Traits(0.02, 0.005, 0.05, 0.15)
"""Rows that are alike in some trait must not make a slight difference in it decisive."""
_PRIOR_DEVIATIONS = np.array([5.0, 5.0, 1.0])
"""Of the three weights, around 0. They keep a few rows from making the classifier sure."""
_LEAST_SHARPNESS = 0.2
"""Above 0, so that the guess still chooses among labels of equal share."""
_FEWEST_ROWS = 25
"""With fewer, the share has no weight, or the commonest label would be named for every input."""
_UNTESTED = Calibration(sharpness=2, share_weight=0, least_nearness=inf)
"""For a pool that is all one group: no row can be left out, so nothing is familiar."""


def calibrate(regression: Regression, groups: Sequence[int]) -> Calibration:
    """`groups` has each position's. A near copy in the pool would make any row look easy."""
    sample = sample_groups(regression.fitted_rows, groups, _MOST_ROWS)
    if len(sample) < 2:
        return _UNTESTED
    labels, at = regression.answers.matrix, np.concatenate([each.drawn for each in sample])
    log_shares = np.log(labels.getnnz(axis=0) / labels.shape[0])
    guesses = regression.guesses_without(sample)
    sharpness, bend, share_weight = _likeliest(
        chance_terms(guesses, log_shares), labels[at].indices
    )

    traits = list(regression.traits_without(sample, np.array(groups)))
    # Each trait counts in its own standard deviations.
    spread = Traits(*np.maximum(np.std(traits, axis=0), _LEAST_DEVIATIONS).tolist())
    weighed = Calibration(
        sharpness,
        share_weight,
        least_nearness=_limit([each.highest_cosine for each in traits]),
        bend=bend,
        mean_weight=spread.highest_cosine / spread.mean_cosine,
        commonness_weight=spread.highest_cosine / spread.commonness,
        length_weight=spread.highest_cosine / spread.log_length,
        usual_log_length=float(np.mean([each.log_length for each in traits])),
    )
    return replace(weighed, least_typicality=_limit(list(map(weighed.typicality, traits))))


def _limit(values: list[float]) -> float:
    # Of n rows, the k-th lowest has k / (n + 1) of new inputs below it.
    return float(np.quantile(values, _UNFAMILIAR_SHARE, method="weibull"))


def _likeliest(terms: Doubles, given: Positions) -> list[float]:
    """The weights under which the `given` labels are likeliest."""
    own = terms[np.arange(len(given)), given].sum(axis=0)

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        logs, off = normalised(terms @ weights), weights / _PRIOR_DEVIATIONS
        gradient = np.einsum("rl,rlw->w", np.exp(logs), terms) - own + off / _PRIOR_DEVIATIONS
        return off @ off / 2 - logs[np.arange(len(given)), given].sum(), gradient

    # A higher guess never makes a label less likely.
    bounds = [
        (_LEAST_SHARPNESS, None),
        (0, None),
        (0, 0) if len(given) < _FEWEST_ROWS else (None, None),
    ]
    return list(optimize.minimize(loss, [3.0, 1.0, 0.0], jac=True, bounds=bounds).x.tolist())
