"""The labelled rows that a cascade is fitted on, and which of them are worth a call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.evaluation.averages import row_weights
from casebook.retrieval.opinion import Doubles, Opinion
from casebook.schemas.task import Average

Said = Mapping[int, str | None]
"""By position among the cases: the label that one prompt's reply named, or None if it named none.
A row that was not asked about is missing."""

_FEWEST_ASKED = 32
"""Even beside a perfect classifier, unfamiliar inputs need to know what the model is worth."""
_UNSURE_MISTAKES = 0.8


@dataclass(frozen=True)
class Cases:
    """Rows in a random order, each with the opinion of a classifier that had not seen it."""

    opinions: Sequence[Opinion]
    expected: Sequence[str]
    average: Average

    def __len__(self) -> int:
        return len(self.opinions)

    @cached_property
    def weights(self) -> Doubles:
        """How much each counts in the task's average. Their mean is 1."""
        return np.array(row_weights(self.expected, self.average))

    @cached_property
    def frequencies(self) -> Doubles:
        """The share of new inputs that each stands for. Rare labels may have been drawn more."""
        shares = [
            np.exp(-each.log_weights[each.labels.index(label)]) if label in each.labels else 0.0
            for each, label in zip(self.opinions, self.expected, strict=True)
        ]
        counted = self.weights * shares if self.average == "labels" else self.weights
        frequencies: Doubles = counted / counted.sum()
        return frequencies

    @cached_property
    def sureness(self) -> Doubles:
        return np.array([each.sureness for each in self.opinions])

    @cached_property
    def surest_first(self) -> list[int]:
        """The rows that may be answered with no call: those that are like the pool's."""
        order: list[int] = np.argsort(-self.sureness, kind="stable").tolist()
        return [at for at in order if self.opinions[at].is_familiar]

    @cached_property
    def expected_mistakes(self) -> Doubles:
        """The score that the classifier is expected to lose on each."""
        return (1 - self.sureness) * self.weights / len(self)

    def unsure(self) -> list[int]:
        """The rows that tell prompts apart: the least sure, with most of the expected mistakes."""
        return self._without_surest((1 - _UNSURE_MISTAKES) * self.expected_mistakes.sum())

    def worth_asking(self, max_loss: float) -> list[int]:
        """The rows whose reply could change the cascade, with the more doubtful ones earlier.

        The surest are left out: they need no call even if the model would mend every mistake.
        Any first few of the rest still span all degrees of doubt.
        """
        doubt = np.maximum(1 - self.sureness, 1e-9)
        return sorted(self._without_surest(max_loss), key=lambda at: (at + 1) / np.sqrt(doubt[at]))

    def _without_surest(self, mistakes: float) -> list[int]:
        """The rows that remain once the surest, which hold so many expected mistakes, are gone."""
        order = self.surest_first
        count = int(np.searchsorted(np.cumsum(self.expected_mistakes[order]), mistakes, "right"))
        gone = set(order[: min(count, max(len(self) - _FEWEST_ASKED, 0))])
        return [at for at in range(len(self)) if at not in gone]
