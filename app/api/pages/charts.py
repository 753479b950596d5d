"""Where things go in a chart. Places are percentages, so a chart fits any width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from casebook.schemas.recipe import RankedRecipe

_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    """Round numbers, the two ends among them."""

    @classmethod
    def covering(cls, values: Iterable[float], least_span: float) -> Self:
        """Makes an axis that holds 0 and every value."""
        low, *_, high = sorted([0, 0, *values])
        high = max(high, low + least_span)
        rough = (high - low) / _MOST_STEPS
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
        return cls([step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)])

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


SCORES = Axis([0, 0.25, 0.5, 0.75, 1])


@dataclass(frozen=True)
class Curve:
    x: Axis
    y: Axis
    points: Sequence[tuple[float, float]]

    @classmethod
    def by_calls(cls, rounds: Sequence[dict[str, Any]], name: str, y: Axis | None) -> Self | None:
        """Plots a value of each round against the calls spent.

        None if no round has a value for `name`.
        """
        points = [(each["calls"], each[name]) for each in rounds if each[name] is not None]
        if not points:
            return None
        x = Axis.covering((each["calls"] for each in rounds), least_span=_MOST_STEPS)
        return cls(x, y or Axis.covering((value for _, value in points), least_span=0.05), points)

    @classmethod
    def by_tokens(cls, recipes: Sequence[RankedRecipe]) -> Self:
        """Plots the recipes' scores against their prompts' lengths."""
        points = [(each.prompt_tokens or 0, each.score or 0) for each in recipes]
        return cls(Axis.covering((x for x, _ in points), least_span=_MOST_STEPS), SCORES, points)

    @property
    def line(self) -> str:
        return " ".join(f"{self.x.at(x):g},{100 - self.y.at(y):g}" for x, y in self.points)
