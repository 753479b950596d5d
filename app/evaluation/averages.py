"""Averages rows' scores as a task asks: over the rows, or over the labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from app.evaluation.intervals import Measured, gain_interval, mean_of, score_interval
from casebook.schemas.task import Average


def positions_by_answer(expected: Sequence[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, answer in enumerate(expected):
        positions[answer].append(position)
    return dict(sorted(positions.items()))


class Averager:
    """Each method takes a score for each of the rows whose answers are `expected`."""

    def __init__(self, expected: Sequence[str], average: Average, z: float) -> None:
        everything = [list(range(len(expected)))]
        by_label = list(positions_by_answer(expected).values())
        self._groups = by_label if average == "labels" else everything
        self._expected = expected
        self._z = z

    def score(self, scores: Sequence[float]) -> Measured:
        means = [(fmean(scores[row] for row in rows), len(rows)) for rows in self._groups]
        return mean_of([Measured(mean, score_interval(mean, n, self._z)) for mean, n in means])

    def gain(self, ours: Sequence[float], theirs: Sequence[float]) -> Measured:
        parts = []
        for rows in self._groups:
            first, second = [ours[row] for row in rows], [theirs[row] for row in rows]
            interval = gain_interval(first, second, self._z)
            parts.append(Measured(fmean(first) - fmean(second), interval))
        return mean_of(parts)

    def commonest_answer(self) -> float:
        """The score of giving every row the same answer, at best."""
        [(commonest, _)] = Counter(self._expected).most_common(1)
        return self.score([float(answer == commonest) for answer in self._expected]).value


def row_weights(expected: Sequence[str], average: Average) -> list[float]:
    """How much each row counts towards the average. Their mean is 1."""
    if average == "rows":
        return [1.0] * len(expected)
    counts = Counter(expected)
    return [len(expected) / (len(counts) * counts[answer]) for answer in expected]


def weighted(score: float, weight: float) -> float:
    """A row's score, stretched so that the plain mean of such scores is the weighted mean.

    It is stretched around a half, where the weights add the least noise. It may leave 0 to 1.
    """
    return 0.5 + weight * (score - 0.5) if weight != 1 else score


def as_score(mean: float) -> float:
    """A mean of weighted scores, kept from 0 to 1 for showing."""
    return min(max(mean, 0.0), 1.0)
