"""TF-IDF vectors of the pool's texts, held term by term so that a query reads only its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from casebook.retrieval.terms import Terms

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class TermIndex:
    """Term t is in the texts `positions[starts[t]:starts[t + 1]]`, with those `weights`."""

    vocabulary: Terms
    """Ascending."""
    idf: Floats
    starts: NDArray[np.int64]
    positions: NDArray[np.int32]
    weights: Floats

    def cosines(self, query: Terms, size: int) -> Floats:
        """The likeness of each of the `size` texts to the query."""
        distinct, counts = np.unique(query, return_counts=True)
        at = np.searchsorted(self.vocabulary, distinct)
        known = at < len(self.vocabulary)
        known[known] = self.vocabulary[at[known]] == distinct[known]
        values = (1 + np.log(counts[known])) * self.idf[at[known]]
        firsts = self.starts[at[known]]
        lengths = self.starts[at[known] + 1] - firsts
        # Every term's span, one after another.
        spans = np.arange(lengths.sum()) + np.repeat(firsts - (lengths.cumsum() - lengths), lengths)
        unit = (values / (np.linalg.norm(values) or 1)).astype(np.float32)
        total = np.zeros(size, np.float32)
        np.add.at(total, self.positions[spans], np.repeat(unit, lengths) * self.weights[spans])
        return total

    def texts_with(self, query: Terms) -> NDArray[np.int64]:
        """For each of the query's terms, how many texts hold it."""
        first, after = (
            self.vocabulary.searchsorted(query),
            self.vocabulary.searchsorted(query, "right"),
        )
        return self.starts[after] - self.starts[first]

    def times(self, values: Floats, size: int) -> Floats:
        """Each text's dot product with a vector that has a value for every term."""
        products = self.weights * np.repeat(values, np.diff(self.starts))
        return np.bincount(self.positions, products, size).astype(np.float32)
