"""Fits a ranker: kernel ridge regression from a row's input to the terms of its answer.

Nyström's approximation and a sample of rows bound the time and memory, however large the pool.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge

from casebook._domain.values import Vectors
from casebook._retrieval.ranker import Ranker, kernel
from casebook._retrieval.term_index import Floats, TermIndex
from casebook._retrieval.terms import Terms, terms

_PENALTY = 0.3
"""Ridge's λ."""
_JITTER = 1e-3
"""Keeps the landmarks' kernel invertible when rows repeat."""
_MOST_LANDMARKS = 2000
_MOST_ROWS = 24_000
_MOST_ANSWER_TERMS = 1024
_MOST_TERMS = 12_000_000
"""Over all texts. Past it, each text keeps an even sample of its terms."""
_CHUNK_ROWS = 2000
_SIGNAL_ERRORS = 2.5


class Regression:
    """With K = LLᵀ among the landmarks, ridge on the features k(x) L⁻ᵀ is kernel ridge."""

    def __init__(
        self,
        inputs: Sequence[str],
        answers: Sequence[str],
        vectors: Vectors,
        numbers: NDArray[np.intp],
        has_labels: bool,
    ) -> None:
        """`vectors[numbers[p]]` is the embedding of `inputs[p]`."""
        self.index, self._words = _indexed(map(terms, inputs), len(inputs))
        self._vectors, self._numbers = vectors, numbers
        shuffled = np.random.default_rng(0).permutation(len(inputs))
        self.landmarks = at = _landmarks(shuffled, answers if has_labels else None)
        self.rows = np.union1d(at, shuffled[: _MOST_ROWS - len(at)])
        """The positions that it is fitted on."""
        self._landmark_vectors = vectors[numbers[at]].T
        self._landmark_words = self._words[at].T.tocsr()
        self.among = self._kernel(at).astype(np.float64)
        jittered = self.among + _JITTER * np.eye(len(at))
        self.root = linalg.cholesky(jittered, lower=True).astype(np.float32)

    def features(self, at: NDArray[Any]) -> Floats:
        found = np.empty((len(at), len(self.landmarks)), np.float32)
        for start in range(0, len(at), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            found[chunk] = linalg.solve_triangular(
                self.root, self._kernel(at[chunk]).T, lower=True
            ).T
        return found

    def left_out_guesser(self, targets: Floats) -> Callable[[NDArray[np.intp]], Floats]:
        """Guesses rows' targets, each as if that row had not been fitted on.

        That is (ŷ − h y) / (1 − h), for the leverage h = fᵀ (FᵀF + λI)⁻¹ f of its features f.
        """
        fitted, mean = self.features(self.rows), targets.mean(axis=0)
        inverse = linalg.inv(fitted.T @ fitted + _PENALTY * np.eye(len(self.landmarks)))
        inverse = inverse.astype(np.float32)
        coefficients = inverse @ (fitted.T @ (targets - mean))

        def guess(at: NDArray[np.intp]) -> Floats:
            features = self.features(at)
            place = np.searchsorted(self.rows, at).clip(max=len(self.rows) - 1)
            leverage = (features @ inverse * features).sum(axis=1, keepdims=True)
            leverage[self.rows[place] != at] = 0
            own = leverage * (targets[place] - mean)
            left_out: Floats = mean + (features @ coefficients - own) / (1 - leverage)
            return left_out

        return guess

    def _kernel(self, at: NDArray[Any]) -> Floats:
        by_words = (self._words[at] @ self._landmark_words).toarray()
        return kernel(self._vectors[self._numbers[at]] @ self._landmark_vectors, by_words)


def fit_ranker(
    inputs: Sequence[str],
    answers: Sequence[str],
    vectors: Vectors,
    numbers: NDArray[np.intp],
    has_labels: bool,
) -> Ranker:
    regression = Regression(inputs, answers, vectors, numbers, has_labels)
    rows, landmarks = regression.rows, regression.landmarks
    answer_terms = map(_label_term if has_labels else terms, answers)
    answer_index, targets = _indexed(answer_terms, len(answers), _MOST_ANSWER_TERMS)
    ridge = Ridge(_PENALTY, copy_X=False).fit(regression.features(rows), targets[rows].toarray())
    coefficients = ridge.coef_.reshape(-1, len(landmarks)).T
    return Ranker(
        inputs=regression.index,
        answers=answer_index,
        landmarks=landmarks,
        weights=linalg.solve_triangular(regression.root.T, coefficients).astype(np.float32),
        bias=np.atleast_1d(ridge.intercept_).astype(np.float32),
        has_labels=has_labels,
        has_signal=_has_signal(regression.among, targets[landmarks].toarray()),
    )


def _label_term(label: str) -> Terms:
    return np.array([crc32(label.encode(errors="replace"))], np.uint32)


def _indexed(texts: Iterable[Terms], size: int, most: int | None = None) -> tuple[TermIndex, Any]:
    """The index on the `most` commonest terms, and the same as a sparse matrix of rows."""
    # A text with no terms gets one of its own, so that no matrix is without columns.
    kept = [
        each[:: 1 + len(each) * size // _MOST_TERMS] if len(each) else _label_term("")
        for each in texts
    ]
    starts = np.cumsum([0, *map(len, kept)])
    vocabulary = np.unique(flat := np.concatenate(kept))
    columns = np.searchsorted(vocabulary, flat).astype(np.int32)
    counts = sparse.csr_matrix((np.ones(len(flat), np.float32), columns, starts))
    counts.sum_duplicates()
    weighting = TfidfTransformer(sublinear_tf=True).fit(counts)
    common = np.sort(np.argsort(weighting.idf_, kind="stable")[:most])
    by_term = weighting.transform(counts, copy=False).tocsc()[:, common]
    index = TermIndex(
        vocabulary=vocabulary[common],
        idf=weighting.idf_[common].astype(np.float32),
        starts=by_term.indptr.astype(np.int64),
        positions=by_term.indices.astype(np.int32, copy=False),
        weights=by_term.data,
    )
    return index, by_term.tocsr()


def _landmarks(shuffled: NDArray[np.intp], labels: Sequence[str] | None) -> NDArray[np.int32]:
    """Labels take turns, so that a rare one has landmarks too."""
    if labels is not None:
        seen: dict[str, int] = {}
        turns = []
        for position in shuffled:
            turns.append(turn := seen.get(labels[position], 0))
            seen[labels[position]] = turn + 1
        shuffled = shuffled[np.argsort(turns, kind="stable")]
    return np.sort(shuffled[:_MOST_LANDMARKS]).astype(np.int32)


def _has_signal(among: NDArray[np.float64], targets: Floats) -> bool:
    """Whether leave-one-out guesses lean towards the true answers, beyond chance.

    With G = (K + λI)⁻¹, the guess for row i from the other rows is y_i − (Gy)_i / G_ii.
    """
    centred = targets - targets.mean(axis=0)
    inverse = linalg.inv(among + _PENALTY * np.eye(len(among)))
    guesses = centred - inverse @ centred / inverse.diagonal()[:, None]
    agreement = (guesses * centred).sum(axis=1)
    return bool(
        agreement.mean() > _SIGNAL_ERRORS * agreement.std() / np.sqrt(len(agreement)) + 1e-9
    )
