"""Scores the pool's rows for an input. It needs only numpy, and its arrays say all that it learnt.

A stored ranker must rank alike in every release, so a change here needs a new `VERSION`.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from casebook.errors import Conflict
from casebook.retrieval.calibration import Calibration, Traits
from casebook.retrieval.opinion import Doubles, Opinion
from casebook.retrieval.term_index import Floats, TermIndex
from casebook.retrieval.terms import OPENING_TOKENS, Terms, terms
from casebook.schemas.task import Average

VERSION = 3

# Chosen by cross-validation on the pools of eight tasks. No model call or test row had a part.
_NARROWNESS = 2.0
USUAL_WORD_SHARE = 1 / 3
_LABEL_SHARPNESS = 6.0
_LABEL_WEIGHT = 30.0
_TEXT_WEIGHT = 8.0


def kernel(embedding_cosines: Floats, word_cosines: Floats, word_share: float) -> Floats:
    """k = (1 − w) exp(γ (cos_embedding − 1)) + w cos_words, for w the word share, γ narrowness."""
    nearness = np.exp(_NARROWNESS * (embedding_cosines - 1))
    mixed: Floats = (1 - word_share) * nearness + word_share * word_cosines
    return mixed


@dataclass(frozen=True)
class Ranker:
    """What was fitted on a pool, to score its rows for an input and to guess the answer."""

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
    word_share: float = USUAL_WORD_SHARE
    calibration: Calibration | None = None
    """Only with labels. A ranker of version 1 or 2 has none."""

    def match(self, text: str, cosines: Floats) -> "Match":
        """Takes an input's text, and its embedding's cosine with every pool row."""
        return Match(self, terms(text, self.most_tokens), cosines)

    @property
    def label_positions(self) -> NDArray[np.int32]:
        """For each label in the order of the guess, the position of a row that has it."""
        return self.answers.positions[self.answers.starts[:-1]]

    @cached_property
    def log_shares(self) -> Doubles:
        """Of each label's share of the pool, in the same order."""
        return np.log(np.diff(self.answers.starts) / len(self.answers.positions))

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {"version": VERSION}
        for name in (each.name for each in fields(self)):
            value = getattr(self, name)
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

        stored_as = {part.name: f"calibration.{part.name}" for part in fields(Calibration)}
        calibration = {name: float(arrays[key]) for name, key in stored_as.items() if key in arrays}
        return cls(
            inputs=index("inputs"),
            answers=index("answers"),
            landmarks=arrays["landmarks"],
            weights=arrays["weights"],
            bias=arrays["bias"],
            has_labels=bool(arrays["has_labels"]),
            has_signal=bool(arrays["has_signal"]),
            most_tokens=OPENING_TOKENS if arrays["version"] == 1 else int(arrays["most_tokens"]),
            word_share=float(arrays.get("word_share", USUAL_WORD_SHARE)),
            calibration=Calibration(**calibration) if calibration else None,
        )

    @property
    def nbytes(self) -> int:
        indexes = (*vars(self.inputs).values(), *vars(self.answers).values())
        return sum(array.nbytes for array in (*indexes, self.weights))


@dataclass(frozen=True)
class Match:
    """One input, compared with a ranker's pool. Its scores and its opinion share their work."""

    ranker: Ranker
    terms: Terms
    cosines: Floats

    @cached_property
    def hybrid(self) -> Floats:
        """Adds each row's likeness of meaning to that of words.

        Without the root, one shared rare word would outweigh any likeness of meaning.
        """
        return _standardised(self.cosines) + _standardised(np.sqrt(self._words))

    @cached_property
    def learned(self) -> Floats:
        """Scores the rows by the guessed answer.

        Rows whose answer is like the guess come first, and among them those like the input.
        """
        if not self.ranker.has_signal:
            return self.hybrid
        answers, size = self.ranker.answers, len(self.cosines)
        if self.ranker.has_labels:
            odds = np.exp(_LABEL_SHARPNESS * (self.guess / self.guess.max() - 1))
            return self.hybrid + _LABEL_WEIGHT * answers.times(odds, size)
        return self.hybrid + _TEXT_WEIGHT * _standardised(answers.times(self.guess, size))

    @cached_property
    def guess(self) -> Floats:
        """A value for each term of the pool's answers."""
        ranker, at = self.ranker, self.ranker.landmarks
        likeness = kernel(self.cosines[at], self._words[at], ranker.word_share)
        return likeness @ ranker.weights + ranker.bias

    def opinion(self, labels: Sequence[str], average: Average) -> Opinion:
        """Classifies the input. `labels` has those of the rows at `label_positions`."""
        ranker = self.ranker
        if ranker.calibration is None:
            raise ValueError("this ranker is not a classifier")
        traits = Traits.of(self.cosines, ranker.inputs.texts_with(self.terms))
        return ranker.calibration.opinion(labels, self.guess, ranker.log_shares, traits, average)

    @cached_property
    def _words(self) -> Floats:
        return self.ranker.inputs.cosines(self.terms, len(self.cosines))


def _standardised(scores: Floats) -> Floats:
    centred: Floats = scores - scores.mean()
    return centred * np.float32(1 / (math.sqrt(centred @ centred / len(centred)) + 1e-6))
