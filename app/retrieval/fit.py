"""Fits a ranker: kernel ridge regression from a row's input to the terms of its answer.

Nyström's approximation and a sample of rows bound the time and memory, however large the pool.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise, starmap
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from scipy import linalg

from app.retrieval.sampling import Group, Positions
from app.retrieval.tfidf import TfIdf
from casebook.retrieval.calibration import Traits
from casebook.retrieval.opinion import Doubles
from casebook.retrieval.ranker import USUAL_WORD_SHARE, Ranker, kernel
from casebook.retrieval.term_index import Floats
from casebook.retrieval.terms import OPENING_TOKENS, Terms, terms
from casebook.schemas.values import Vectors

_JITTER = 1e-3
"""Keeps the landmarks' kernel invertible when rows repeat."""
_MOST_LANDMARKS = 2000
_MOST_ROWS = 24_000
_MOST_ANSWER_TERMS = 1024
_CHUNK_ROWS = 500
_MOST_COSINES = 2**24
_COMMON_SHARE = 0.05
"""Terms that more of the landmarks hold are faster to multiply as a dense matrix."""
_SIGNAL_ERRORS = 2.5


class Tuning(NamedTuple):
    word_share: float
    """Of the kernel. The rest goes by the embeddings."""
    penalty: float
    """Ridge's λ."""


USUAL = Tuning(USUAL_WORD_SHARE, 0.3)
"""For answers that are not labels. Every ranker of version 1 or 2 was fitted with it."""


class Regression:
    """The sums over a pool that its rankers are fitted from.

    The weights W solve (DᵀD + λK) W = DᵀY. K is the kernel among the landmarks, and for each
    row D holds its kernel with them and then 1, for the bias, and Y the terms of its answer.

    DᵀD and DᵀY are sums over rows, so one pass over the pool serves the ranker of every fold.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        answers: Sequence[str],
        vectors: Vectors,
        numbers: Positions,
        has_labels: bool,
        most_tokens: int = OPENING_TOKENS,
        tuning: Tuning = USUAL,
    ) -> None:
        """`vectors[numbers[p]]` is the embedding of `inputs[p]`."""
        self._vectors, self._numbers, self._has_labels = vectors, numbers, has_labels
        self._texts, self._most_tokens, self._tuning = inputs, most_tokens, tuning
        self._inputs = TfIdf.of((terms(text, most_tokens) for text in inputs), size := len(inputs))
        answer_terms = map(_label_term if has_labels else terms, answers)
        self.answers = TfIdf.of(answer_terms, size, _MOST_ANSWER_TERMS)
        shuffled = np.random.default_rng(0).permutation(size)
        self._landmarks = at = _landmarks(shuffled, answers if has_labels else None)
        self.fitted_rows = np.union1d(at, shuffled[: _MOST_ROWS - len(at)])
        self._kernel = _kernel_with(
            self._inputs.matrix[at], vectors[numbers[at]], tuning.word_share
        )

        among = np.concatenate([design[:, :-1] for _, design in self._designs(at)])
        self._has_signal = _has_signal(among, self.answers.matrix[at].toarray())
        self._left = np.zeros((len(at) + 1, len(at) + 1), order="F")
        """DᵀD + λK. Only its upper triangle is kept up."""
        self._left[:-1, :-1] = among
        self._left[np.diag_indices(len(at))] += _JITTER
        self._left *= tuning.penalty
        self._right = np.zeros((len(at) + 1, len(self.answers.vocabulary)))
        self._add(self.fitted_rows, 1, self._left, self._right)

    def ranker(self, without: Sequence[int] = ()) -> Ranker:
        """Fit a ranker on the pool `without` those positions. They still count in the IDF."""
        kept = np.setdiff1d(np.arange(len(self._numbers)), without)
        is_kept = np.isin(self._landmarks, kept)
        left, right = self._sums_without(np.intersect1d(self.fitted_rows, without).astype(np.intp))
        # A landmark that is left out gets the equation "its weight is 0".
        gone = np.flatnonzero(~is_kept)
        left[gone], left[:, gone], right[gone] = 0, 0, 0
        left[gone, gone] = 1
        answers = self.answers.index(kept)
        right = right[:, np.isin(self.answers.vocabulary, answers.vocabulary)]
        solved = linalg.cho_solve(linalg.cho_factor(left, overwrite_a=True), right)
        return Ranker(
            inputs=self._inputs.index(kept),
            answers=answers,
            landmarks=np.searchsorted(kept, self._landmarks[is_kept]).astype(np.int32),
            weights=solved[:-1][is_kept].astype(np.float32),
            bias=solved[-1].astype(np.float32),
            has_labels=self._has_labels,
            has_signal=self._has_signal,
            most_tokens=self._most_tokens,
            word_share=self._tuning.word_share,
        )

    def left_out_guesser(self) -> Callable[[Positions], Floats]:
        """Guesses rows' answers, each as if that row had not been fitted on.

        That is (ŷ − h y) / (1 − h), for the leverage h = dᵀ (DᵀD + λK)⁻¹ d of its row d of D.
        """
        root, weights = self._solved

        def guess(rows: Positions, design: Floats) -> Floats:
            is_fitted = np.isin(rows, self.fitted_rows)
            leverage = np.zeros((len(rows), 1), np.float32)
            whitened = linalg.solve_triangular(root, design[is_fitted].T, "T", check_finite=False)
            leverage[is_fitted, 0] = (whitened**2).sum(axis=0)
            own = leverage * self.answers.matrix[rows].toarray()
            left_out: Floats = (design @ weights - own) / (1 - leverage)
            return left_out

        return lambda at: np.concatenate([guess(*chunk) for chunk in self._designs(at)])

    def guesses_without(self, groups: Sequence[Group]) -> Doubles:
        """Guesses the answers of the groups' drawn rows, as if their group had not been fitted on.

        For a small group that is (I − H)⁻¹ (ŷ − H y), where H is its rows' leverage on one another.
        """
        (root, weights), at = self._solved, np.concatenate([each.drawn for each in groups])
        design = np.concatenate([each for _, each in self._designs(at)])
        whitened = linalg.solve_triangular(root, design.T, "T", check_finite=False).T
        guesses, given = (design @ weights).astype(np.float64), self.answers.matrix[at].toarray()
        spans = pairwise(accumulate((len(each.drawn) for each in groups), initial=0))
        for group, span in zip(groups, starmap(slice, spans), strict=True):
            if len(group.drawn) < len(group.rows):
                left, right = self._sums_without(group.rows)
                factor = linalg.cho_factor(left, overwrite_a=True)
                guesses[span] = design[span] @ linalg.cho_solve(factor, right)
            else:
                leverage = (whitened[span] @ whitened[span].T).astype(np.float64)
                spared = np.eye(len(leverage)) - leverage
                guesses[span] = np.linalg.solve(spared, guesses[span] - leverage @ given[span])
        return guesses

    def traits_without(self, groups: Sequence[Group], group_of: Positions) -> Iterator[Traits]:
        """Those of the groups' drawn rows, as inputs to a pool that lacks their group."""
        at = np.concatenate([each.drawn for each in groups])
        step = max(_MOST_COSINES // len(self._vectors), 1)
        cosines = chain.from_iterable(
            (self._vectors[self._numbers[rows]] @ self._vectors.T)[:, self._numbers]
            for rows in np.split(at, range(step, len(at), step))
        )
        for group in groups:
            is_other = group_of != group_of[group.rows[0]]
            other_rows_with = self._inputs.counter_without(np.flatnonzero(~is_other))
            for position in group.drawn:
                its_terms = terms(self._texts[position], self._most_tokens)
                yield Traits.of(next(cosines)[is_other], other_rows_with(its_terms))

    @cached_property
    def _solved(self) -> tuple[Floats, Floats]:
        """Cholesky's factor of DᵀD + λK, and the weights."""
        root = linalg.cholesky(self._left)
        weights = linalg.cho_solve((root, False), self._right)
        return root.astype(np.float32), weights.astype(np.float32)

    def _sums_without(self, at: Positions) -> tuple[Doubles, Doubles]:
        left, right = self._left.copy("F"), self._right.copy()
        self._add(at, -1, left, right)
        return left, right

    def _add(self, at: Positions, sign: int, left: Doubles, right: Doubles) -> None:
        """Add those rows to DᵀD and DᵀY, or with a `sign` of −1 take them out."""
        for rows, design in self._designs(at):
            # DᵀD squares the condition number.
            precise = design.astype(np.float64)
            linalg.blas.dsyrk(sign, precise.T, beta=1, c=left, overwrite_c=True)
            right += sign * (self.answers.matrix[rows].T @ precise).T

    def _designs(self, at: Positions) -> Iterator[tuple[Positions, Floats]]:
        """A few of the positions at a time, with their rows of D."""
        for start in range(0, len(at), _CHUNK_ROWS):
            rows = at[start : start + _CHUNK_ROWS]
            found = self._kernel(self._inputs.matrix[rows], self._vectors[self._numbers[rows]])
            yield rows, np.pad(found, ((0, 0), (0, 1)), constant_values=1)


def _kernel_with(
    landmark_words: Any, landmark_vectors: Vectors, word_share: float
) -> Callable[..., Floats]:
    """A function from rows' TF-IDF vectors and embeddings to their kernel with the landmarks."""
    is_common = landmark_words.getnnz(axis=0) > _COMMON_SHARE * len(landmark_vectors)
    common = np.flatnonzero(is_common)
    dense = landmark_words[:, common].toarray().T
    rare = landmark_words.multiply(~is_common).T.tocsr()
    rare.eliminate_zeros()

    def of(words: Any, vectors: Vectors) -> Floats:
        by_words = words[:, common].toarray() @ dense + (words @ rare).toarray()
        return kernel(vectors @ landmark_vectors.T, by_words, word_share)

    return of


def _label_term(label: str) -> Terms:
    return np.array([crc32(label.encode(errors="replace"))], np.uint32)


def _landmarks(shuffled: Positions, labels: Sequence[str] | None) -> Positions:
    """Choose the landmark rows. Labels take turns, so that a rare one has landmarks too."""
    if labels is not None:
        seen: dict[str, int] = {}
        turns = []
        for position in shuffled:
            turns.append(turn := seen.get(labels[position], 0))
            seen[labels[position]] = turn + 1
        shuffled = shuffled[np.argsort(turns, kind="stable")]
    return np.sort(shuffled[:_MOST_LANDMARKS])


def _has_signal(among: Floats, targets: Floats) -> bool:
    """Whether leave-one-out guesses agree with the true answers more than by chance.

    With G = (K + λI)⁻¹, the guess for row i from the other rows is y_i − (Gy)_i / G_ii.
    """
    centred = targets - targets.mean(axis=0)
    penalised = among + USUAL.penalty * np.eye(len(among), dtype=np.float32)
    # G = RRᵀ, for R the inverse of Cholesky's factor.
    root, _ = linalg.lapack.strtri(linalg.cholesky(penalised.T, overwrite_a=True), overwrite_c=True)
    guesses = centred - root @ (root.T @ centred) / (root**2).sum(axis=1, keepdims=True)
    agreement = (guesses * centred).sum(axis=1, dtype=np.float64)
    return bool(
        agreement.mean() > _SIGNAL_ERRORS * agreement.std() / np.sqrt(len(agreement)) + 1e-9
    )
