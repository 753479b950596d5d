"""Turns a ranker's guess at the label into chances, and tells whether an input is like the pool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casebook.retrieval.opinion import Doubles, Opinion, normalised
from casebook.retrieval.term_index import Floats
from casebook.schemas.task import Average


@dataclass(frozen=True)
class Calibration:
    """log P(label) = sharpness × its guess + share_weight × log(its share of the pool) + const."""

    sharpness: float
    share_weight: float
    least_nearness: float
    """An input is unfamiliar if its `nearness` to the pool is less."""

    def opinion(
        self,
        labels: Sequence[str],
        guess: Floats,
        log_shares: Doubles,
        cosines: Floats,
        average: Average,
    ) -> Opinion:
        return Opinion(
            labels,
            log_chances=normalised(self.sharpness * guess + self.share_weight * log_shares),
            log_weights=-log_shares if average == "labels" else np.zeros(len(labels)),
            is_familiar=nearness(cosines) >= self.least_nearness,
        )


def nearness(cosines: Floats) -> float:
    """How near an input is to the pool, from its cosine with each row."""
    return float(cosines.max())
