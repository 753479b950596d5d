"""Works out how a job's budget is split among its stages, and what each may spend.

A trial is one prompt scored on one row: a call for each sample, and one for any judge.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import ceil, floor
from typing import Literal

from casebook.errors import Invalid
from casebook.prompting.pickers import Picker
from casebook.schemas.job import Spend, Split
from casebook.schemas.spec import Budget
from casebook.schemas.values import Value

Stage = Literal["prepare", "search", "generator", "cascade", "holdout", "backlog"]
"""The part of the budget that pays for a call. `cascade` is only for calls to `target_llm`."""
SPLIT_OF: dict[Stage, Split] = {
    "prepare": "pool",
    "search": "validation",
    "generator": "validation",
    "cascade": "validation",
    "holdout": "holdout",
    "backlog": "backlog",
}

DEFAULT_ROWS = 100
FEWEST_HOLDOUT_ROWS = 5
"""A default holdout that would shrink below this is skipped."""

_HOLDOUT_SHARE = 0.5
_TEACHER_SHARE, _MOST_TAUGHT_ROWS = 0.25, 2000
_OPENING_SHARE, _MOST_OPENING_TRIALS = 0.1, 64
_SCREEN_SHARE, _MOST_SCREEN_TRIALS = 0.22, 200
_RACE_SHARE, _MOST_RACE_TRIALS = 0.25, 2000
_CASCADE_SHARE, _FEWEST_CASCADE_TRIALS, _MOST_CASCADE_TRIALS = 1 / 3, 24, 200
_WORTH_A_SCREEN = 48
"""A screen decides whether the search goes on, so this many trials must be at stake."""
_FEWEST_SEARCH_TRIALS = 4
_LOST_SHARE = 0.05


class Rates(Value):
    """The estimated spend on each unit of an optimization's work."""

    trial: Spend
    """On a validation row."""
    holdout_row: Spend
    """The chosen prompt and every baseline, on one holdout row."""
    taught_row: Spend
    """The teacher's working for one pool row, and its grade."""
    target_trial: Spend = Spend()
    """A trial of the model that will serve."""


class SearchShare(Value):
    opening_trials: int | None
    """What the search gets before the screen. None if it gets its whole share at once."""
    screen_trials: int
    """For the start of the race, which decides how much more the search gets."""


class Shares(Value):
    """How an optimization's trials are divided."""

    search: SearchShare | None
    """None if no recipe that may be served picks from subsets."""
    race_trials: int
    """Kept for the end of the race, which also gets whatever the search leaves."""
    cascade_trials: int = 0
    """Kept for fitting a cascade on `target_llm`. Without that model, it shares the race's."""


@dataclass(frozen=True)
class Work:
    """A count of trials or rows, and the estimated spend on each."""

    each: Spend
    count: int

    @property
    def total(self) -> Spend:
        return self.each * self.count


Allocation = Mapping[Stage, Work]
"""Each stage's part of the budget, in the order in which they run."""


def total_of(allocation: Allocation) -> Spend:
    return sum((work.total for work in allocation.values()), Spend())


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


def default_holdout(budget: Budget, row: Spend, before: Spend) -> int:
    """How many holdout rows the budget can spare, if the stages `before` it need that much."""
    return min(
        DEFAULT_ROWS,
        affordable(budget, row, share=_HOLDOUT_SHARE),
        affordable(budget, row, after=before),
    )


def rows_to_teach(budget: Budget, row: Spend, reserved: Spend) -> int:
    return min(int(_TEACHER_SHARE * affordable(budget, row, after=reserved)), _MOST_TAUGHT_ROWS)


def trials_for_cascade(budget: Budget, trial: Spend, reserved: Spend) -> int:
    trials = int(_CASCADE_SHARE * affordable(budget, trial, after=reserved))
    return min(trials, _MOST_CASCADE_TRIALS) if trials >= _FEWEST_CASCADE_TRIALS else 0


def default_backlog_calls(needed: int, concurrency: int) -> int:
    """A cap that covers the `needed` calls, some retries, and the calls lost to two crashes."""
    return needed + ceil(_LOST_SHARE * needed) + 2 * concurrency


def share_out(
    trials: int,
    fewest: int,
    pickers: Collection[type[Picker]],
    *,
    has_race: bool,
    skips_screen: bool,
) -> Shares:
    """Divides the trials that the holdout and the teacher leave. A search needs the `fewest`."""
    if not any(picker.needs_search for picker in pickers):
        return Shares(search=None, race_trials=trials if has_race else 0)
    opening = max(fewest, min(round(_OPENING_SHARE * trials), _MOST_OPENING_TRIALS))
    rest = max(trials - opening, 0)
    race = min(round(_RACE_SHARE * trials), _MOST_RACE_TRIALS, rest) if has_race else 0
    if skips_screen or all(picker.needs_search for picker in pickers):
        return Shares(search=SearchShare(opening_trials=None, screen_trials=0), race_trials=race)
    screen = min(round(_SCREEN_SHARE * trials), _MOST_SCREEN_TRIALS)
    if rest - screen - race < _WORTH_A_SCREEN:
        screen, race = 0, rest
    search = SearchShare(opening_trials=opening, screen_trials=screen)
    return Shares(search=search, race_trials=race)


def allocate(
    budget: Budget, rates: Rates, shares: Shares, taught_rows: int, holdout_rows: int
) -> Allocation:
    """Splits an optimization's budget. The search, with its screen, gets what the others leave."""
    allocation: dict[Stage, Work] = {
        "prepare": Work(rates.taught_row, taught_rows),
        "search": Work(rates.trial, 0),
        "generator": Work(rates.trial, shares.race_trials),
        "cascade": Work(rates.target_trial, shares.cascade_trials),
        "holdout": Work(rates.holdout_row, holdout_rows),
    }
    if search := shares.search:
        trials = affordable(budget, rates.trial, after=total_of(allocation))
        if search.opening_trials is not None and not search.screen_trials:
            trials = min(trials, search.opening_trials)
        allocation["search"] = Work(rates.trial, trials)
    elif not total_of(allocation).calls:
        # With nothing to choose or to score, one call checks the model's settings.
        allocation["prepare"] = Work(rates.trial * (1 / rates.trial.calls), 1)
    return allocation


def search_trials(allocation: Allocation, share: SearchShare) -> int:
    """The most that the search itself may get. A lowered budget still leaves it some."""
    allocated = allocation["search"].count
    return max(allocated - share.screen_trials, min(allocated, _FEWEST_SEARCH_TRIALS))


def with_search_limit(allocation: Allocation, most_trials: int) -> Allocation:
    """What is spent if the search runs out of subsets. A race, if there is one, gets the rest."""
    search, race = allocation["search"], allocation["generator"]
    unused = max(search.count - most_trials, 0)
    return {
        **allocation,
        "search": Work(search.each, search.count - unused),
        "generator": Work(race.each, race.count + unused) if race.count else race,
    }


def spare_trials(limit: Budget, trial: Spend, used: Spend) -> int:
    """How many more trials fit under a ceiling, at what the job's calls have really cost."""
    if not trial.calls:
        # The plan is an earlier release's, which had no trials of `target_llm`.
        return 0
    if not trial.cost:
        # A free model's share of the cost is nothing, which must not stop its calls.
        limit = limit.model_copy(update={"max_cost": None})
    each = used * (trial.calls / used.calls) if used.calls else trial
    return affordable(limit, each, after=used)


def check_budget(budget: Budget, holdout: Spend, before: Spend) -> None:
    """Refuses a budget that cannot pay for the holdout and the least that must come `before` it."""
    needed = holdout + before
    if not needed.calls or affordable(budget, needed):
        return
    amounts = amounts_of(needed)
    name = next(name for name, limit in budget if limit is not None and limit < amounts[name])
    amount = ceil(amounts[name] * 1e6) / 1e6 if name == "max_cost" else amounts[name]
    message = f"`budget.{name}` is {getattr(budget, name)}, but this job needs {amount}"
    if not before.calls:
        message += " to score every row. Raise it, or give fewer rows."
    elif holdout.calls:
        message += (
            f": {holdout.calls} calls for the holdout, and {before.calls} to start the "
            "search. Raise it, or lower `holdout`."
        )
    else:
        message += " to start the search. Raise it."
    raise Invalid("budget_too_small", message, f"budget.{name}")


def check_covers_usage(budget: Budget, used: Spend) -> None:
    """Refuses a newly given limit that is under what the job has used."""
    amounts = amounts_of(used)
    for name, limit in budget:
        if name in budget.model_fields_set and limit is not None and limit < amounts[name]:
            message = f"The job has used {amounts[name]:g} of `{name}` already, which counts."
            raise Invalid("budget_too_small", message, f"budget.{name}")


def check_reaches_result(budget: Budget, allocation: Allocation, used: Spend) -> None:
    """Refuses a new budget under which a job that has no result yet would never get one."""
    prepare, search = allocation["prepare"].total, allocation["search"]
    before = prepare if prepare.calls > used.calls else used
    before += search.each + allocation["generator"].total + allocation["cascade"].total
    check_budget(budget, allocation["holdout"].total, before)


def amounts_of(spend: Spend) -> dict[str, float]:
    """By the name of the cap that each counts against."""
    return {"max_calls": spend.calls, "max_tokens": spend.tokens, "max_cost": spend.cost}
