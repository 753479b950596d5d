"""What the classifier makes of one input."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Opinion:
    labels: Sequence[str]
    """Those that the pool has rows of."""
    log_chances: Doubles
    """For each label, the log of the calibrated chance that it is the right one."""
    log_weights: Doubles
    """For each label, the log of what a row of it counts for in the task's average. All are 0
    under `rows`. Under `labels`, a weight is 1 over the label's share of the pool."""
    is_familiar: bool
    """The input is like rows of the pool. The less it is, the more even the chances are."""

    @property
    def values(self) -> Doubles:
        """The log of each label's chance, were every row to count alike in the task's average."""
        return normalised(self.log_chances + self.log_weights)

    @property
    def label(self) -> str:
        """The answer that is expected to score most."""
        return self.labels[self._best]

    @property
    def confidence(self) -> float:
        """The chance that `label` is right."""
        return float(np.exp(self.log_chances[self._best]))

    @property
    def sureness(self) -> float:
        """`confidence`, but a mistake on a row that counts for more lowers it more."""
        return float(np.exp(self.values.max()))

    def among(self, allowed: Collection[str]) -> "Opinion":
        """Without the other labels. The chances stay as they are, since those may be right."""
        kept = [at for at, label in enumerate(self.labels) if label in allowed]
        labels = [self.labels[at] for at in kept]
        return Opinion(labels, self.log_chances[kept], self.log_weights[kept], self.is_familiar)

    @property
    def _best(self) -> int:
        return int((self.log_chances + self.log_weights).argmax())


def normalised(logs: Doubles) -> Doubles:
    """Shifts logs so that their exponentials sum to 1, along the last axis."""
    shifted: Doubles = logs - logs.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted
