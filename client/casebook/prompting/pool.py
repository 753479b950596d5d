"""A job's pool: the rows that may be exemplars, with all that picking among them needs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from casebook.prompting.expected import gold
from casebook.prompting.input_readers import InputReader, Opening
from casebook.prompting.render import Renderer
from casebook.prompting.wordings import Wording
from casebook.retrieval.ranker import Ranker
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Subset, Vectors

Rows = Sequence[Row] | Mapping[int, Row]


@dataclass(frozen=True)
class Pool:
    """The rows that may be exemplars.

    Callers speak of row numbers. Strategies and rankers speak of positions in the pool. A fixed
    recipe needs only the task and its own rows.
    """

    task: Task
    rows: Rows
    """By row number."""
    numbers: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    """The row number at each position, ascending."""
    vectors: Vectors = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """By row number, so that the pools of one dataset share them."""
    seed: int = 0
    ranker: Ranker | None = None
    reader: InputReader = field(default_factory=Opening)

    @property
    def has_classifier(self) -> bool:
        return self.ranker is not None and self.ranker.calibration is not None

    @cached_property
    def labels(self) -> list[str]:
        """Those that its classifier chooses among, in the classifier's order."""
        positions = self.ranker.label_positions.tolist() if self.ranker else []
        return [gold(self.task, row) for row in self.exemplars(self.row_numbers(positions))]

    @cached_property
    def listed_labels(self) -> frozenset[str]:
        """Those of its `labels` that the task has."""
        return frozenset(self.labels) & frozenset(self.task.labels)

    def search_text(self, row: Row) -> str:
        """What the ranker is given of an input."""
        return self.reader.text(self.task, row)

    def positions(self, subset: Sequence[int]) -> Subset:
        return tuple(np.searchsorted(self.numbers, subset).tolist())

    def row_numbers(self, positions: Sequence[int] | NDArray[np.intp]) -> Subset:
        return tuple(self.numbers[list(positions)].tolist())

    def exemplars(self, subset: Sequence[int]) -> list[Row]:
        return [self.rows[number] for number in subset]

    def cosines(self, query: Vectors) -> Vectors:
        """Each row's cosine with the query, by position."""
        return (self.vectors @ query)[self.numbers]

    def without(self, rows: Collection[int]) -> Self:
        """The pool without these rows. It has no ranker, since ours was fitted on them too."""
        return replace(self, numbers=self.numbers[~np.isin(self.numbers, list(rows))], ranker=None)

    @cached_property
    def renderer(self) -> Callable[[Subset, Wording], Renderer]:
        """Gives the renderer for a subset and a wording.

        Many inputs share a few, so they are cached.
        """
        task, rows = self.task, self.rows

        @lru_cache(16)
        def of(subset: Subset, wording: Wording) -> Renderer:
            return wording.renderer(task, [rows[number] for number in subset])

        return of
