"""The ask/tell contract between a search and whatever pays for its pulls.

A driver asks until it gets None, runs those pulls in any order, and tells their outcomes in the
order asked. The strategy decides how far ahead it may be asked, so its decisions never depend on
which reply came first:

    while True:
        while (pull := strategy.ask(allowance)) is not None:
            start(pull)
        if not strategy.pending:
            break
        strategy.tell(outcome_of(strategy.pending[0]))

Exemplars and rows are positions in the `Problem`'s arrays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from casebook.schemas.spec import SearchSpec
from casebook.schemas.values import Subset, Vectors

StopReason = Literal["converged", "budget", "exhausted"]
State = dict[str, Any]
"""Plain JSON, with a format version."""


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
class Pull:
    subset: Subset
    rows: tuple[int, ...]


@dataclass(frozen=True)
class Outcome:
    """What a pull showed, row by row."""

    scores: tuple[float | None, ...]
    """From 0 to 1. None for a failed call, which says nothing about the subset."""
    answers: tuple[int | None, ...]
    """The label that the model gave, where it gave one."""
    usable: bool = True
    """False if the subset does not fit the model's context. It must not be pulled or returned."""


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


class Strategy(Protocol):
    @property
    def pending(self) -> Sequence[Pull]:
        """Pulls asked and not yet told, oldest first. They survive `dump`."""

    @property
    def round(self) -> int:
        """Pulls told so far."""

    @property
    def spent(self) -> int:
        """Distinct (subset, row) pairs asked for so far. A repeated pair is free."""

    @property
    def gap(self) -> float | None:
        """The gap index B(s, b) at the last decision, if the strategy has one."""

    @property
    def stop_reason(self) -> StopReason | None:
        """Why the last `ask` had nothing to offer, once nothing is pending."""

    def ask(self, allowance: int) -> Pull | None:
        """The next pull, or None to wait for a `tell` or to stop. Asking in vain changes nothing.

        `spent` never passes `allowance`. That is the problem's budget, less any calls lost to
        faults, so it may cut the search short but must not steer it. A search that stopped on
        its budget goes on when restored into a problem with a larger one.
        """

    def tell(self, outcome: Outcome) -> None:
        """Take the outcome of the oldest pending pull."""

    def ranking(self) -> list[Ranked]:
        """Up to `top_m` usable subsets that have a score, best first."""

    def effects(self) -> dict[int, float]:
        """What each exemplar tried so far is estimated to add to a subset's score."""

    def belief(self) -> Belief: ...

    def dump(self) -> State: ...
