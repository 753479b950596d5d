"""Chooses a classifier's settings for its pool, by the guesses for rows that are left out."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, product

import numpy as np
from scipy import linalg, optimize

from app.retrieval.fit import USUAL, Tuning
from app.retrieval.sampling import Positions, sample_groups
from app.retrieval.tfidf import TfIdf
from casebook.retrieval.opinion import Doubles, normalised
from casebook.retrieval.ranker import kernel
from casebook.retrieval.term_index import Floats
from casebook.retrieval.terms import terms
from casebook.schemas.values import Vectors

# Intents go by meaning and relations by words. Wrong labels need the higher penalty.
_WORD_SHARES = (USUAL.word_share, 0.15, 0.55)
_PENALTIES = (USUAL.penalty, 0.03)
_MOST_ROWS = 700
_FEWEST_GROUPS = 5
_BIAS = 10
"""Added to the kernel, it stands for the regression's bias."""
_MOST_SHARPNESS = 30


def tune(
    inputs: Sequence[str],
    labels: Sequence[str],
    vectors: Vectors,
    numbers: Positions,
    groups: Sequence[int],
    most_tokens: int,
) -> Tuning:
    """The settings under which a sample's labels are likeliest, each without its whole group."""
    sample = [each.drawn for each in sample_groups(np.arange(len(inputs)), groups, _MOST_ROWS)]
    if len(sample) < _FEWEST_GROUPS:
        return USUAL
    at = np.concatenate(sample)
    spans = [slice(*span) for span in pairwise(accumulate(map(len, sample), initial=0))]
    kinds, given = np.unique([labels[position] for position in at], return_inverse=True)
    targets = (given[:, None] == np.arange(len(kinds))).astype(np.float32)
    words = TfIdf.of((terms(inputs[position], most_tokens) for position in at), len(at)).matrix
    embedded = vectors[numbers[at]]
    by_meaning, by_words = embedded @ embedded.T, (words @ words.T).toarray()

    def loss(tuning: Tuning) -> float:
        among = kernel(by_meaning, by_words, tuning.word_share) + _BIAS
        among[np.diag_indices(len(at))] += tuning.penalty
        return _least_loss(_left_out_guesses(among, targets, spans), given)

    return min((Tuning(*each) for each in product(_WORD_SHARES, _PENALTIES)), key=loss)


def _left_out_guesses(penalised: Floats, targets: Floats, groups: list[slice]) -> Doubles:
    """With G = (K + λI)⁻¹, the guess for a group g from the other rows is y_g − G_gg⁻¹ (Gy)_g."""
    # G = RRᵀ, for R the inverse of Cholesky's factor.
    root, _ = linalg.lapack.dtrtri(linalg.cholesky(penalised.astype(np.float64)))
    residuals = root @ (root.T @ targets)
    guesses: Doubles = targets - residuals / (root**2).sum(axis=1, keepdims=True)
    for group in groups:
        if group.stop - group.start > 1:
            block = root[group] @ root[group].T
            guesses[group] = targets[group] - np.linalg.solve(block, residuals[group])
    return guesses


def _least_loss(guesses: Doubles, given: Positions) -> float:
    """The labels' negative log-likelihood, at the best sharpness."""

    def loss(sharpness: float) -> float:
        return -float(normalised(sharpness * guesses)[np.arange(len(given)), given].sum())

    bounds = (0, _MOST_SHARPNESS)
    return float(optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 0.1}).fun)
