"""A strategy: a bandit whose arms are subsets, and the problem that it is given.

Exemplars and rows are positions in the `Problem`'s arrays.
"""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from app.selection.bandit import Bandit
from casebook.schemas.spec import SearchSpec
from casebook.schemas.values import Subset, Vectors

StopReason = Literal["converged", "budget", "exhausted"]


class PoolVectors(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, positions: Any, /) -> Vectors: ...


@dataclass(frozen=True)
class Problem:
    pool_vectors: PoolVectors
    row_vectors: Vectors
    """The validation rows, in the order that pulls take them: every prefix is stratified."""
    pool_labels: NDArray[np.int64] | None
    """Numbered from 0. None where answers are not a set of labels."""
    row_labels: NDArray[np.int64] | None
    search: SearchSpec
    """Its `candidates` and `current` are positions in the pool, and may be of any length."""
    budget: int
    """The trials that the search is planned to score in all. A trial is one subset on one row."""
    concurrency: int = 8


@dataclass(frozen=True)
class Ranked:
    subset: Subset
    score: float
    """The plain mean of its scores."""
    scored_on: int


@dataclass(frozen=True)
class Feature:
    """An exemplar's own feature, or a named one such as `label_balance`."""

    name: str
    exemplar: int | None = None


@dataclass(frozen=True)
class Belief:
    """The linear model, on the features of U_t and N_t."""

    features: list[Feature]
    alpha: NDArray[np.float64]
    v_inv: NDArray[np.float64]
    top: list[Subset]
    challengers: list[Subset]


class Strategy(Bandit[Subset], Protocol):
    """A search for the best subsets.

    One that stopped on its budget goes on when restored into a problem with a larger one.
    """

    @property
    def round(self) -> int:
        """Pulls told so far."""

    @property
    def gap(self) -> float | None:
        """The gap index B(s, b) at the last decision, if the strategy has one."""

    @property
    def stop_reason(self) -> StopReason | None:
        """Why the last `ask` had nothing to offer, once nothing is pending."""

    def ranking(self) -> list[Ranked]:
        """Up to `top_m` usable subsets that have a score, best first."""

    def effects(self) -> dict[int, float]:
        """What each exemplar tried so far is estimated to add to a subset's score."""

    def belief(self) -> Belief: ...
