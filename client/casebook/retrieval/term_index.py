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
        total = np.zeros(size, np.float32)
        for term, value in zip(at[known], values / (np.linalg.norm(values) or 1), strict=True):
            span = slice(self.starts[term], self.starts[term + 1])
            total[self.positions[span]] += np.float32(value) * self.weights[span]
        return total

    def times(self, values: Floats, size: int) -> Floats:
        """Each text's dot product with a vector that has a value for every term."""
        products = self.weights * np.repeat(values, np.diff(self.starts))
        return np.bincount(self.positions, products, size).astype(np.float32)
