"""Texts as TF-IDF vectors: a sparse matrix to fit on, and an index to rank with.

Scikit-learn's vectoriser is not used, as it takes a second to import and is slower.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from casebook.retrieval.term_index import Floats, TermIndex
from casebook.retrieval.terms import Terms

_MOST_TERMS = 12_000_000
"""Over all texts. Past it, each text keeps an even sample of its terms."""
_NO_TERMS = np.zeros(1, np.uint32)
"""Stands for a text that has none, so that no matrix is without columns."""


@dataclass(frozen=True)
class TfIdf:
    vocabulary: Terms
    idf: Floats
    matrix: Any
    """Sparse, with a row for each text and a column for each term."""

    @classmethod
    def of(cls, texts: Iterable[Terms], size: int, most: int | None = None) -> Self:
        """Weigh the terms of `size` texts.

        A weight is (1 + ln count) × idf, scaled so that each text's vector has length 1.
        idf = 1 + ln((1 + size) / (1 + texts with the term)). The `most` commonest terms are kept.
        """
        vocabulary, matrix = _counts(texts, size)
        with_term = np.bincount(matrix.indices)
        idf = (1 + np.log((1 + size) / (1 + with_term))).astype(np.float32)
        matrix.data = (1 + np.log(matrix.data)) * idf[matrix.indices]
        lengths = np.sqrt(np.add.reduceat(matrix.data**2, matrix.indptr[:-1]))
        matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
        common = np.sort(np.argsort(-with_term, kind="stable")[:most])
        return cls(vocabulary[common], idf[common], matrix[:, common] if most else matrix)

    def index(self, texts: NDArray[np.intp]) -> TermIndex:
        """An index of those texts, with only the terms that they hold."""
        by_term = self.matrix[texts].tocsc()
        held = np.diff(by_term.indptr) > 0
        return TermIndex(
            vocabulary=self.vocabulary[held],
            idf=self.idf[held],
            starts=np.unique(by_term.indptr).astype(np.int64),
            positions=by_term.indices.astype(np.int32, copy=False),
            weights=by_term.data,
        )

    def counter_without(self, texts: NDArray[np.intp]) -> Callable[[Terms], NDArray[np.int64]]:
        """Counts, for each of some terms, the texts that hold it besides these."""
        starts, columns = self.matrix.indptr, self.matrix.indices
        own = np.sort(np.concatenate([columns[starts[at] : starts[at + 1]] for at in texts]))

        def count(query: Terms) -> NDArray[np.int64]:
            # An unknown term has an empty range of columns.
            first = self.vocabulary.searchsorted(query).astype(own.dtype)
            after = self.vocabulary.searchsorted(query, "right").astype(own.dtype)
            in_all: NDArray[np.int64] = self._held_before[after] - self._held_before[first]
            return in_all - (own.searchsorted(after) - own.searchsorted(first))

        return count

    @cached_property
    def _held_before(self) -> NDArray[np.int64]:
        """For each column, the entries in the columns before it."""
        return np.concatenate([[0], self.matrix.getnnz(axis=0).cumsum()])


def _counts(texts: Iterable[Terms], size: int) -> tuple[Terms, Any]:
    found, starts = bytearray(), [0]
    for each in texts:
        found += (kept := each[:: 1 + len(each) * size // _MOST_TERMS]).tobytes() or _NO_TERMS.data
        starts.append(starts[-1] + max(len(kept), 1))
    vocabulary = np.unique(flat := np.frombuffer(found, np.uint32))
    columns = np.searchsorted(vocabulary, flat).astype(np.int32)
    counts = sparse.csr_matrix((np.ones(len(flat), np.float32), columns, starts))
    counts.sum_duplicates()
    return vocabulary, counts
