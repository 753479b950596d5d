"""How a budget splits: the holdout first, then the teacher, the race and the search."""

from collections.abc import Collection
from dataclasses import dataclass
from math import floor
from typing import NamedTuple

from casebook.schemas.plan import Plan, Spend
from casebook.schemas.recipe import SEARCHED, GeneratorName
from casebook.schemas.spec import Budget

DEFAULT_ROWS = 100
FEWEST_HOLDOUT_ROWS = 5
"""A default holdout that would shrink below this is skipped."""

_HOLDOUT_SHARE = 0.5
_OPENING_SHARE, _MOST_OPENING_PAIRS = 0.1, 64
_SCREEN_SHARE, _MOST_SCREEN_PAIRS = 0.22, 200
_GENERATOR_SHARE, _MOST_GENERATOR_PAIRS = 0.25, 2000
_FEWEST_PAIRS_TO_EARN = 48
"""A search that could get fewer than this after its opening would gain little from a screen."""


@dataclass(frozen=True)
class Allocation:
    prepare: Spend
    search: Spend
    generator: Spend
    holdout: Spend
    search_pairs: int
    """The screen's among them."""

    @property
    def total(self) -> Spend:
        return self.prepare + self.search + self.generator + self.holdout


def affordable(budget: Budget, each: Spend, after: Spend | None = None, share: float = 1) -> int:
    """How many times `each` fits in a share of the budget, once `after` is paid."""
    after = after or Spend()
    limits = [
        (budget.max_calls, after.calls, each.calls),
        (budget.max_tokens, after.tokens, each.tokens),
        (budget.max_cost, after.cost, each.cost),
    ]
    fits = min(
        (share * limit - paid) / unit for limit, paid, unit in limits if limit is not None and unit
    )
    return max(0, floor(fits + 1e-9))


def default_holdout(budget: Budget, row: Spend, least_search: Spend) -> int:
    """The holdout rows that a budget can spare when the caller names no number."""
    return min(
        DEFAULT_ROWS,
        affordable(budget, row, share=_HOLDOUT_SHARE),
        affordable(budget, row, after=least_search),
    )


class Shares(NamedTuple):
    """As in a `Plan`."""

    opening_pairs: int | None
    screen_pairs: int
    generator_pairs: int


def share_out(
    pairs: int, least: int, generators: Collection[GeneratorName], has_race: bool, is_earned: bool
) -> Shares:
    """Divides the pairs that the holdout leaves, of which the search needs at least `least`.

    `is_earned` gives the search its whole share without a screen.
    """
    opening = max(least, min(round(_OPENING_SHARE * pairs), _MOST_OPENING_PAIRS))
    rest = max(pairs - opening, 0)
    last = min(round(_GENERATOR_SHARE * pairs), _MOST_GENERATOR_PAIRS, rest) * has_race
    searched = [generator in SEARCHED for generator in generators]
    if all(searched) or is_earned:
        return Shares(None, 0, last)
    screen = min(round(_SCREEN_SHARE * pairs), _MOST_SCREEN_PAIRS)
    if any(searched) and rest - screen - last >= _FEWEST_PAIRS_TO_EARN:
        return Shares(opening, screen, last)
    return Shares(opening, 0, rest * has_race)


def allocate(budget: Budget, plan: Plan) -> Allocation:
    holdout = plan.rates.holdout_row * len(plan.holdout_rows)
    generator = plan.rates.pair * plan.generator_pairs
    prepare = plan.rates.taught_row * len(plan.taught_rows)
    pairs = affordable(budget, plan.rates.pair, after=holdout + generator + prepare)
    if plan.opening_pairs is not None and not plan.screen_pairs:
        pairs = min(pairs, plan.opening_pairs)
    return Allocation(prepare, plan.rates.pair * pairs, generator, holdout, pairs)


def ceiling(budget: Budget, allocation: Allocation, owed: Spend, is_free: bool) -> Budget:
    """What may be spent while `owed` is kept for later phases.

    Tokens and cost are only estimated, so later phases keep their share, not their amount.
    A free model's share of the cost is nothing, which must not stop its calls.
    """
    total = allocation.total
    left: dict[str, float | None] = {"max_calls": budget.max_calls - owed.calls}
    if budget.max_tokens:
        left["max_tokens"] = floor(budget.max_tokens * (1 - owed.tokens / max(total.tokens, 1)))
    if is_free:
        left["max_cost"] = None
    elif budget.max_cost and total.cost:
        left["max_cost"] = budget.max_cost * (1 - owed.cost / total.cost)
    return budget.model_copy(update=left)
