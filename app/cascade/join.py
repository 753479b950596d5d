"""Fits a join's three weights, by maximum likelihood under a weak prior."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from app.cascade.cases import Cases, Said
from casebook.answering.joining import features, with_label
from casebook.retrieval.opinion import Doubles, Opinion, normalised
from casebook.schemas.cascade import Join

_PRIOR = np.array(Join().weights)
_PRIOR_DEVIATIONS = np.array([0.5, 2.0, 1.0])
_MOST_STEPS = 50
_LONGEST_STEP = 1.0
"""Far from the answer, a whole Newton step can overshoot it."""


def fit_join(cases: Cases, said: Said) -> Join:
    rows = [
        (terms, opinion.labels.index(cases.expected[at]), cases.weights[at])
        for at, opinion, terms in left_out_features(cases, said)
        if cases.expected[at] in opinion.labels
    ]
    weights = _PRIOR.copy()
    for _ in range(_MOST_STEPS):
        step = _newton_step(rows, weights)
        weights += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        if np.abs(step).max() < 1e-3:
            break
    by_said = _counts(cases, said).items()
    return _join(weights, {(s, right): n for s, counts in by_said for right, n in counts.items()})


def combined(one: Join, other: Join) -> Join:
    """About what a fit on the rows of both would give. Each counts as much as it has rows."""
    counts: dict[tuple[str, str], float] = defaultdict(float)
    for join in (one, other):
        for said, right, count in zip(join.said, join.right, join.counts, strict=True):
            counts[said, right] += count
    rows = [sum(one.counts), sum(other.counts)]
    return _join(np.average([one.weights, other.weights], 0, rows), counts) if counts else one


def _join(weights: Doubles, counts: Mapping[tuple[str, str], float]) -> Join:
    """`counts` are by the label that was said, and the right one."""
    pairs = sorted(counts)
    return Join(
        weights=tuple(weights.round(3).tolist()),
        said=[said for said, _ in pairs],
        right=[right for _, right in pairs],
        counts=[round(counts[pair], 3) for pair in pairs],
    )


def left_out_features(cases: Cases, said: Said) -> Iterator[tuple[int, Opinion, Doubles]]:
    """For each row whose reply named a label: its position, its opinion and the join's terms.

    A row is left out of its own counts, or they would give its answer away.
    """
    counts = _counts(cases, said)
    for at, label in sorted(said.items()):
        if label is not None:
            right, opinion = cases.expected[at], with_label(cases.opinions[at], label)
            others = {**counts[label], right: max(counts[label][right] - cases.weights[at], 0)}
            yield at, opinion, features(opinion, label, others)


def _counts(cases: Cases, said: Said) -> Mapping[str, Mapping[str, float]]:
    """By the label that the model said, and then by the right one."""
    counts: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for at, label in sorted(said.items()):
        if label is not None:
            counts[label][cases.expected[at]] += float(cases.weights[at])
    return counts


def _newton_step(rows: list[tuple[Doubles, int, float]], weights: Doubles) -> Doubles:
    gradient = (_PRIOR - weights) / _PRIOR_DEVIATIONS**2
    curvature = np.diag(1 / _PRIOR_DEVIATIONS**2)
    for terms, right, weight in rows:
        chances = np.exp(normalised(terms @ weights))
        centred = terms - chances @ terms
        gradient += weight * centred[right]
        curvature += weight * (centred.T * chances) @ centred
    return np.linalg.solve(curvature, gradient).astype(np.float64)
