"""Where things go in a chart. Places are percentages, so a chart fits any width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from casebook.schemas.cascade import Cascade, HeldOutCascade
from casebook.schemas.recipe import RankedRecipe
from casebook.schemas.result import ModelScore

_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    """Round numbers, the two ends among them."""
    style: str = ",.10g"
    """How a tick is written, as a format specification."""

    @classmethod
    def covering(cls, values: Iterable[float], least_span: float) -> Self:
        """Makes an axis that holds 0 and every value."""
        low, *_, high = sorted([0, 0, *values])
        return cls(_ticks(low, max(high, low + least_span)))

    @classmethod
    def of_scores(cls, scores: Sequence[float]) -> Self:
        """Makes an axis that holds the scores and little else, since a few points matter."""
        low = min(*scores, max(max(scores) - 0.1, 0))
        return cls(_ticks(low, max(*scores, low + 0.1)), ".0%")

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    def label(self, tick: float) -> str:
        return format(tick, self.style)


def _ticks(low: float, high: float) -> list[float]:
    rough = (high - low) / _MOST_STEPS
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


SHARES = Axis([0, 0.25, 0.5, 0.75, 1], ".0%")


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
        return cls(Axis.covering((x for x, _ in points), least_span=_MOST_STEPS), SHARES, points)

    @classmethod
    def by_call_share(cls, cascade: Cascade, held_out: HeldOutCascade | None) -> Self:
        """Plots what a cascade would score with other thresholds."""
        points = sorted({*cascade.curve, (cascade.call_share, cascade.score)})
        scores = [*(score for _, score in points), *(held_out.interval if held_out else ())]
        return cls(SHARES, Axis.of_scores(scores), points)

    @classmethod
    def by_cost(cls, models: Sequence[ModelScore]) -> Self:
        """Plots the models' scores against their costs."""
        points = [(each.cost_per_1000 or 0, each.score or 0) for each in models]
        ends = [end for each in models for end in each.score_interval or ()]
        costs = Axis.covering((cost for cost, _ in points), least_span=0.001)
        return cls(costs, Axis.of_scores(ends), points)

    @property
    def line(self) -> str:
        return " ".join(f"{self.x.at(x):g},{100 - self.y.at(y):g}" for x, y in self.points)
