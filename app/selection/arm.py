"""What a search knows about one subset."""

from dataclasses import dataclass, field

from app.selection.strategy import Ranked
from casebook._domain.values import Subset


@dataclass(eq=False)
class Arm:
    """Every arm takes the validation rows in the same order, so a count says which it has seen."""

    subset: Subset
    asked: int = 0
    """Rows asked for, pending ones included."""
    scores: list[float | None] = field(default_factory=list)
    answers: list[int | None] = field(default_factory=list)
    usable: bool = True

    @property
    def scored_on(self) -> int:
        return len(self.scores) - self.scores.count(None)

    @property
    def total(self) -> float:
        return sum(filter(None, self.scores))

    @property
    def mean(self) -> float:
        return self.total / max(self.scored_on, 1)

    def ranked(self) -> Ranked:
        return Ranked(self.subset, self.mean, self.scored_on)
