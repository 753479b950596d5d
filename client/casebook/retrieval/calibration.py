"""Turns a ranker's guess at the label into chances, and tells whether an input is like the pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, inf, log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from casebook.retrieval.opinion import Doubles, Opinion, normalised
from casebook.retrieval.term_index import Floats
from casebook.schemas.task import Average

_RARE_SHARE = 0.002
"""A term that a smaller share of the rows hold counts almost as an unknown one."""
_FAR, _LEAST_TRUST = 0.1, 0.1
"""In cosines. The task's own unfamiliar inputs mostly fall short of a limit by less."""


class Traits(NamedTuple):
    """What tells an input of the pool's task from an input of another."""

    highest_cosine: float
    mean_cosine: float
    commonness: float
    """How common the input's terms are in the pool."""
    log_length: float

    @classmethod
    def of(cls, cosines: Floats, rows_with_term: NDArray[np.int64]) -> "Traits":
        """From the input's cosine with each row, and the count of rows with each of its terms."""
        size, length = len(cosines), len(rows_with_term)
        commonness = np.log1p(rows_with_term / (_RARE_SHARE * size)).sum() / max(length, 1)
        mean = float(cosines.sum()) / size
        return cls(float(cosines.max()), mean, float(commonness), log1p(length))


def chance_terms(guesses: Floats | Doubles, log_shares: Doubles) -> Doubles:
    """For each label: its guess, that guess levelled off, and the log of its share of the pool.

    Among many labels, a step from 0 to 0.2 says more than one from 0.6 to 0.8.
    """
    terms = np.empty((*guesses.shape, 3))
    terms[..., 0], terms[..., 1], terms[..., 2] = guesses, np.tanh(2 * guesses), log_shares
    return terms


@dataclass(frozen=True)
class Calibration:
    """log P(label) = its `chance_terms` · (sharpness, bend, share_weight) + a constant."""

    sharpness: float
    share_weight: float
    least_nearness: float
    """An input is unfamiliar if its highest cosine with a row is less."""
    bend: float = 0.0
    least_typicality: float = -inf
    """It is also unfamiliar if its `typicality` is less. The rest are the terms of that."""
    mean_weight: float = 0.0
    commonness_weight: float = 0.0
    length_weight: float = 0.0
    usual_log_length: float = 0.0

    def opinion(
        self,
        labels: Sequence[str],
        guess: Floats,
        log_shares: Doubles,
        traits: Traits,
        average: Average,
    ) -> Opinion:
        weights = np.array([self.sharpness, self.bend, self.share_weight])
        log_weights = -log_shares if average == "labels" else np.zeros(len(labels))
        shortfall = max(
            self.least_nearness - traits.highest_cosine,
            self.least_typicality - self.typicality(traits),
            0,
        )
        # The weights were fitted on inputs like the pool's. Far from those, no label is likely.
        trust = max(exp(-((shortfall / _FAR) ** 2)), _LEAST_TRUST)
        values = trust * (chance_terms(guess, log_shares) @ weights + log_weights)
        return Opinion(labels, normalised(values - log_weights), log_weights, not shortfall)

    def typicality(self, traits: Traits) -> float:
        """How like the pool's rows an input is. Among varied rows, almost any input is near one."""
        return (
            traits.highest_cosine
            + self.mean_weight * traits.mean_cosine
            + self.commonness_weight * traits.commonness
            - self.length_weight * abs(traits.log_length - self.usual_log_length)
        )
