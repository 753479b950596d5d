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
    """Averages scores. Each method takes one for each row whose answer is in `expected`.

    Rows of one group may all fare alike, so in an interval they count as one.
    """

    def __init__(
        self, expected: Sequence[str], average: Average, z: float, groups: Sequence[int] = ()
    ) -> None:
        everything = [list(range(len(expected)))]
        by_label = list(positions_by_answer(expected).values())
        sizes = Counter(groups)
        self._parts = [
            (rows, fmean(sizes[groups[row]] for row in rows) if groups else 1)
            for rows in (by_label if average == "labels" else everything)
        ]
        self._expected = expected
        self._z = z

    def score(self, scores: Sequence[float]) -> Measured:
        parts = []
        for rows, group_size in self._parts:
            mean = fmean(scores[row] for row in rows)
            parts.append(Measured(mean, score_interval(mean, len(rows) / group_size, self._z)))
        return mean_of(parts)

    def gain(self, ours: Sequence[float], theirs: Sequence[float]) -> Measured:
        parts = []
        for rows, group_size in self._parts:
            first, second = [ours[row] for row in rows], [theirs[row] for row in rows]
            interval = gain_interval(first, second, self._z, group_size)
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
