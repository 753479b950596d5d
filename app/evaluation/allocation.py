"""How a budget splits over the phases: the holdout first, then the generator, then the search."""

from dataclasses import dataclass
from math import floor

from app.domain.plan import Plan, Spend
from app.domain.spec import Budget
from app.evaluation.routing import PAIRS_PER_ROW

DEFAULT_ROWS = 100
FEWEST_HOLDOUT_ROWS = 5
"""A default holdout that would shrink below this is skipped."""

_FEWEST_GENERATOR_ROWS = 10
_HOLDOUT_SHARE = 0.5
_GENERATOR_SHARE = 0.15


@dataclass(frozen=True)
class Allocation:
    search: Spend
    generator: Spend
    holdout: Spend
    search_pairs: int

    @property
    def total(self) -> Spend:
        return self.search + self.generator + self.holdout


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


def generator_size(budget: Budget, pair: Spend, owed: Spend, most_rows: int) -> tuple[int, int]:
    """The rows and pairs for `generator: auto`, or none if too few can be spared."""
    pairs = min(affordable(budget, pair, share=_GENERATOR_SHARE), affordable(budget, pair, owed))
    rows = min(pairs // PAIRS_PER_ROW, most_rows)
    return (
        (rows, min(pairs, rows * (PAIRS_PER_ROW + 1))) if rows >= _FEWEST_GENERATOR_ROWS else (0, 0)
    )


def allocate(budget: Budget, plan: Plan) -> Allocation:
    holdout = plan.rates.holdout_row * len(plan.holdout_rows)
    generator = plan.rates.pair * plan.generator_pairs
    pairs = affordable(budget, plan.rates.pair, after=holdout + generator)
    return Allocation(plan.rates.pair * pairs, generator, holdout, pairs)


def ceiling(budget: Budget, allocation: Allocation, owed: Spend) -> Budget:
    """What may be spent while `owed` is kept for later phases.

    Tokens and cost are only estimated, so later phases keep their share, not their amount.
    """
    total = allocation.total
    left: dict[str, float] = {"max_calls": budget.max_calls - owed.calls}
    if budget.max_tokens:
        left["max_tokens"] = floor(budget.max_tokens * (1 - owed.tokens / max(total.tokens, 1)))
    if budget.max_cost and total.cost:
        left["max_cost"] = budget.max_cost * (1 - owed.cost / total.cost)
    return budget.model_copy(update=left)
