"""Scores the pool's rows for an input. It needs only numpy, and its arrays say all that it learnt.

A stored ranker must rank alike in every release, so a change here needs a new `VERSION`.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from casebook.errors import Conflict
from casebook.retrieval.calibration import Calibration
from casebook.retrieval.opinion import Opinion
from casebook.retrieval.term_index import Floats, TermIndex
from casebook.retrieval.terms import OPENING_TOKENS, terms
from casebook.schemas.task import Average

VERSION = 3

# Chosen by cross-validation on the pools of eight tasks. No model call or test row had a part.
_NARROWNESS = 2.0
_WORD_SHARE = 1 / 3
_LABEL_SHARPNESS = 6.0
_LABEL_WEIGHT = 30.0
_TEXT_WEIGHT = 8.0


def kernel(embedding_cosines: Floats, word_cosines: Floats) -> Floats:
    """k = (1 − w) exp(γ (cos_embedding − 1)) + w cos_words, for w the word share, γ narrowness."""
    nearness = np.exp(_NARROWNESS * (embedding_cosines - 1))
    mixed: Floats = (1 - _WORD_SHARE) * nearness + _WORD_SHARE * word_cosines
    return mixed


@dataclass(frozen=True)
class Ranker:
    """Scores a pool's rows for an input.

    Each method takes the input's text, and its embedding's cosine with every pool row.
    """

    inputs: TermIndex
    answers: TermIndex
    """With labels, each label is one term."""
    landmarks: NDArray[np.int32]
    """The positions that the regression compares an input with."""
    weights: Floats
    bias: Floats
    """The guessed answer, as a value for each of its terms, is k(landmarks) · weights + bias."""
    has_labels: bool
    has_signal: bool
    """Whether the guess beat chance on rows that it was not fitted on. If not, it is not used."""
    most_tokens: int
    """How many of an input's tokens give terms."""
    calibration: Calibration | None = None
    """Only with labels. A ranker of version 1 or 2 has none."""

    def hybrid(self, text: str, cosines: Floats) -> Floats:
        return _hybrid(cosines, self._words(text, len(cosines)))

    def learned(self, text: str, cosines: Floats) -> Floats:
        """Scores the rows by the guessed answer.

        Rows whose answer is like the guess come first, and among them those like the input.
        """
        words = self._words(text, len(cosines))
        likeness = _hybrid(cosines, words)
        if not self.has_signal:
            return likeness
        guess = self._guess(cosines, words)
        if self.has_labels:
            odds = np.exp(_LABEL_SHARPNESS * (guess / guess.max() - 1))
            return likeness + _LABEL_WEIGHT * self.answers.times(odds, len(cosines))
        return likeness + _TEXT_WEIGHT * _standardised(self.answers.times(guess, len(cosines)))

    def opinion(
        self, text: str, cosines: Floats, labels: Sequence[str], average: Average
    ) -> Opinion:
        """Classifies the input. `labels` has those of the rows at `label_positions`."""
        if self.calibration is None:
            raise ValueError("this ranker is not a classifier")
        guess = self._guess(cosines, self._words(text, len(cosines)))
        log_shares = np.log(np.diff(self.answers.starts) / len(cosines))
        return self.calibration.opinion(labels, guess, log_shares, cosines, average)

    @property
    def label_positions(self) -> NDArray[np.int32]:
        """For each label in the order of the guess, the position of a row that has it."""
        return self.answers.positions[self.answers.starts[:-1]]

    def _words(self, text: str, size: int) -> Floats:
        return self.inputs.cosines(terms(text, self.most_tokens), size)

    def _guess(self, cosines: Floats, words: Floats) -> Floats:
        return kernel(cosines[self.landmarks], words[self.landmarks]) @ self.weights + self.bias

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {"version": VERSION}
        for name, value in vars(self).items():
            if isinstance(value, TermIndex | Calibration):
                arrays |= {f"{name}.{part}": array for part, array in vars(value).items()}
            elif value is not None:
                arrays[name] = value
        np.savez(file := io.BytesIO(), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        arrays = np.load(io.BytesIO(stored), allow_pickle=False)
        if arrays["version"] > VERSION:
            message = "A newer release of Casebook fitted this job's ranker. Upgrade every process."
            raise Conflict("unreadable_ranker", message)

        def index(name: str) -> TermIndex:
            return TermIndex(*(arrays[f"{name}.{part.name}"] for part in fields(TermIndex)))

        stored_parts = [f"calibration.{part.name}" for part in fields(Calibration)]
        calibration = [float(arrays[name]) for name in stored_parts if name in arrays]
        return cls(
            inputs=index("inputs"),
            answers=index("answers"),
            landmarks=arrays["landmarks"],
            weights=arrays["weights"],
            bias=arrays["bias"],
            has_labels=bool(arrays["has_labels"]),
            has_signal=bool(arrays["has_signal"]),
            most_tokens=OPENING_TOKENS if arrays["version"] == 1 else int(arrays["most_tokens"]),
            calibration=Calibration(*calibration) if calibration else None,
        )

    @property
    def nbytes(self) -> int:
        indexes = (*vars(self.inputs).values(), *vars(self.answers).values())
        return sum(array.nbytes for array in (*indexes, self.weights))


def _hybrid(cosines: Floats, words: Floats) -> Floats:
    """Adds the likeness of meaning to that of words.

    Without the root, one shared rare word would outweigh any likeness of meaning.
    """
    return _standardised(cosines) + _standardised(np.sqrt(words))


def _standardised(scores: Floats) -> Floats:
    centred: Floats = scores - scores.mean()
    return centred * np.float32(1 / (math.sqrt(centred @ centred / len(centred)) + 1e-6))
