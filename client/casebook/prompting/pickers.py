"""Pickers choose a prompt's exemplars for an input. The API calls them generators."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from casebook.prompting.fields import input_text
from casebook.prompting.pool import Pool
from casebook.prompting.query import Similarities
from casebook.retrieval.picking import highest, varied
from casebook.schemas.values import Subset, Vectors

_SHORTLIST = 256
"""`mmr-pool` picks among this many nearest rows, so that it passes over the pool only once."""
_SHORTLIST_PER_SHOT = 8
"""With many shots the list is longer, or there would be nothing to choose."""


@dataclass(frozen=True)
class Picker(ABC):
    generator: ClassVar[str]
    """Its name in the API."""
    needs_search: ClassVar[bool] = False
    needs_ranker: ClassVar[bool] = False

    shots: int
    subsets: tuple[Subset, ...] = ()
    """The search's top subsets, best first, if it picks from those."""

    @classmethod
    def of(cls, shots: int, subsets: Sequence[Sequence[int]] = ()) -> Self:
        """Makes one from a job's count of shots and top subsets, of which it keeps what it uses."""
        return cls(shots, tuple(map(tuple, subsets)) if cls.needs_search else ())

    @abstractmethod
    def pick(self, similar: Similarities) -> Subset:
        """Row numbers. A whole subset keeps its own order, and any other pick ends in its best."""

    @abstractmethod
    def describe(self) -> str:
        """Completes the sentence "Each input is shown …"."""

    @property
    def name(self) -> str:
        """Tells it from a job's other pickers."""
        return f"{self.generator}-{self.shots}"

    @property
    def fixed_rows(self) -> Subset | None:
        """The exemplars, if every input gets the same."""
        return None

    @property
    def needs_embeddings(self) -> bool:
        return self.fixed_rows is None

    def rows_in(self, pool: Pool) -> list[int]:
        """Every row that it may show, ascending."""
        if self.needs_search:
            return sorted({*chain(*self.subsets)})
        return list(pool.numbers.tolist()) if self.shots else []

    @property
    def _examples(self) -> str:
        return "1 example" if self.shots == 1 else f"{self.shots} examples"


class NoExamples(Picker):
    generator = "zero-shot"

    @classmethod
    def of(cls, shots: int = 0, subsets: Sequence[Sequence[int]] = ()) -> Self:
        return cls(0)

    def pick(self, similar: Similarities) -> Subset:
        return ()

    def describe(self) -> str:
        return "no examples"

    @property
    def name(self) -> str:
        return self.generator

    @property
    def fixed_rows(self) -> Subset:
        return ()


class TopSubset(Picker):
    generator = "best"
    needs_search = True

    @classmethod
    def of(cls, shots: int, subsets: Sequence[Sequence[int]] = ()) -> Self:
        return cls(len(subsets[0]), (tuple(subsets[0]),))

    def pick(self, similar: Similarities) -> Subset:
        return self.fixed_rows

    def describe(self) -> str:
        return f"the top subset's {self._examples}, the same for every input"

    @property
    def name(self) -> str:
        return self.generator

    @property
    def fixed_rows(self) -> Subset:
        return self.subsets[0]


class _FromTopSubsets(Picker):
    needs_search = True

    @property
    def name(self) -> str:
        return f"{self.generator}-top-{len(self.subsets)}"

    @property
    def _top(self) -> str:
        return (
            "the top subset" if len(self.subsets) == 1 else f"the top {len(self.subsets)} subsets"
        )


class NearestSubset(_FromTopSubsets):
    generator = "knn"

    def pick(self, similar: Similarities) -> Subset:
        if self.fixed_rows is not None:
            return self.fixed_rows
        vectors = similar.pool.vectors
        nearness = [(vectors[sorted(subset)] @ similar.vector).mean() for subset in self.subsets]
        return self.subsets[int(np.argmax(nearness))]

    def describe(self) -> str:
        return f"the nearest of {self._top}"

    @property
    def fixed_rows(self) -> Subset | None:
        return self.subsets[0] if len(self.subsets) == 1 else None


class VariedFromSubsets(_FromTopSubsets):
    generator = "mmr"

    def pick(self, similar: Similarities) -> Subset:
        rows = np.unique(np.concatenate(self.subsets))
        nearest_first = highest(similar.pool.vectors[rows] @ similar.vector, len(rows))
        return _varied(similar, rows[nearest_first], self.shots)

    def describe(self) -> str:
        return f"a varied pick of {self._examples} from {self._top}"


class NearestRows(Picker):
    generator = "knn-pool"

    def pick(self, similar: Similarities) -> Subset:
        return _highest(similar.pool, similar.by_meaning, self.shots)

    def describe(self) -> str:
        return f"the nearest {self._examples} by meaning (plain KNN)"


class VariedRows(Picker):
    generator = "mmr-pool"

    def pick(self, similar: Similarities) -> Subset:
        count = max(_SHORTLIST, _SHORTLIST_PER_SHOT * self.shots)
        nearest = similar.pool.numbers[highest(similar.by_meaning, count)]
        return _varied(similar, nearest, self.shots)

    def describe(self) -> str:
        return f"a varied pick of {self._examples} from the nearest"


class HybridRows(Picker):
    generator = "hybrid-pool"
    needs_ranker = True

    def pick(self, similar: Similarities) -> Subset:
        return _highest(similar.pool, similar.by_meaning_and_words, self.shots)

    def describe(self) -> str:
        return f"the nearest {self._examples} by meaning and words"


class LearnedRows(Picker):
    generator = "learned-pool"
    needs_ranker = True

    def pick(self, similar: Similarities) -> Subset:
        return _highest(similar.pool, similar.by_likely_answer, self.shots)

    def describe(self) -> str:
        return f"{self._examples} with the answer that the pool suggests"


class RandomRows(Picker):
    """A baseline. Its draw depends on the query's row number."""

    generator = "random"

    def pick(self, similar: Similarities) -> Subset:
        pool = similar.pool
        rng, size = np.random.default_rng(self._seed(similar)), len(pool.numbers)
        return pool.row_numbers(rng.choice(size, min(self.shots, size), replace=False))

    def _seed(self, similar: Similarities) -> list[int]:
        return [similar.pool.seed, similar.query.number]

    def describe(self) -> str:
        return f"{self._examples} at random"

    @property
    def name(self) -> str:
        return self.generator


class ServedRandomRows(RandomRows):
    """That baseline as it is served, if it beat the chosen prompt. A new input has no number."""

    def _seed(self, similar: Similarities) -> list[int]:
        return [crc32(input_text(similar.pool.task, similar.query.row).encode(errors="replace"))]


_SERVED: tuple[type[Picker], ...] = (
    TopSubset,
    NearestSubset,
    VariedFromSubsets,
    NearestRows,
    VariedRows,
    HybridRows,
    LearnedRows,
    NoExamples,
)
PICKERS = {picker.generator: picker for picker in _SERVED}
"""By each `GeneratorName`."""


def _highest(pool: Pool, scores: Vectors, count: int) -> Subset:
    return pool.row_numbers(highest(scores, count)[::-1])


def _varied(similar: Similarities, nearest_first: NDArray[np.intp], count: int) -> Subset:
    picked = varied(similar.pool.vectors[nearest_first], similar.vector, count)
    return tuple(nearest_first[picked][::-1].tolist())
