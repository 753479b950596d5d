"""Follows what a running job has spent, and works out what each stage may still spend."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from app.planning.budget import SPLIT_OF, Allocation, Stage, amounts_of, total_of
from casebook.schemas.job import JobSpec, Spend, Split
from casebook.schemas.spec import Budget

_FIRST_CALLS = 20
"""So many of a split's calls may take from the search and the race, as all else needs them."""
_FEWEST_MEASURED = 8
"""The replies that it takes to say what calls really cost."""
_HOLDOUT_MARGIN = 1.1
_LEAST_KEPT = 0.25
"""Of their part, what the search and the race keep whatever an earlier stage has lost."""
_OVERRUN_COST, _OVERRUN_FACTOR = 1.0, 3


@dataclass(frozen=True)
class Reservation:
    """What is set aside for one call before it is sent."""

    stage: Stage
    worst: Spend
    expected: Spend
    """What the estimate would make of this call."""


class Spending:
    """Mirrors the job's row for one slice. The row is what holds the caps."""

    def __init__(
        self,
        spec: JobSpec,
        allocation: Allocation,
        used: Spend,
        reserved: Spend,
        stored_calls: Mapping[Split, int],
    ) -> None:
        """No call is in flight yet, so what is `reserved` is for replies that were lost."""
        self.used = used.replace(calls=0)
        """The tokens and cost of the calls that have ended."""
        self.lost = reserved.replace(calls=used.calls - sum(stored_calls.values()))
        """The calls that left no reply, and what they may have cost beyond what is `used`."""
        self._calls = Counter(stored_calls)
        self._budget = spec.budget
        self._allocation = allocation
        self.estimate = total_of(allocation)
        self._like_holdout = {"holdout"} if spec.target_llm else {"holdout", "validation"}
        self._excess = Spend()
        """What this slice's calls to the holdout's model cost over their estimate."""

    def started(self, stage: Stage, calls: int) -> None:
        self._calls[SPLIT_OF[stage]] += calls

    def answered(self, call: Reservation, used: Spend) -> None:
        self.used += used
        self._measure(call, (used + call.expected * -1).replace(calls=1))

    def wasted(self, call: Reservation, used: Spend, unknown: Spend) -> None:
        """Records a call that left no reply. It may have cost an `unknown` amount beyond `used`."""
        self._calls[SPLIT_OF[call.stage]] -= 1
        self.used += used
        self.lost += unknown.replace(calls=1)
        self._measure(call, used + unknown)

    def ceiling(self, stage: Stage) -> Budget:
        """What the job may have spent in all during a stage, so that later stages keep their part.

        What was lost, and what the holdout needs beyond its share, comes out of the search and
        the race in proportion.
        """
        flexible, lost = self._shares(self._choosing(after="prepare")), amounts_of(self.lost)
        holdout, its_share = self._for_holdout(stage), self._shares(self._holdout_left(stage))
        choosing, left = self._shares(self._choosing(after=stage)), {}
        for name, limit in self._limits().items():
            # A refusal is stored without being counted, which can put the lost calls under 0.
            given_up = max(lost[name], 0) + holdout[name] - its_share[name]
            part = max(1 - given_up / flexible[name], _LEAST_KEPT) if flexible[name] else 0
            most = limit - holdout[name] - part * choosing[name]
            left[name] = most if name == "max_cost" else round(most)
        return self._budget.model_copy(update=left)

    def last_resort(self, stage: Stage) -> Budget | None:
        """A higher ceiling for a split's first calls, under which only the holdout keeps its part.

        Without it, a stage whose share is under one call's worst case could make no call.
        """
        if self._calls[SPLIT_OF[stage]] >= _FIRST_CALLS:
            return None
        kept = self._for_holdout(stage)
        left = {name: limit - kept[name] for name, limit in self._limits().items()}
        return self._budget.model_copy(update=left | {"max_calls": self.ceiling(stage).max_calls})

    def can_pay_for_holdout(self, part: float) -> bool:
        """Whether the caps on tokens and cost leave enough for that part of what it needs."""
        counted, needed = amounts_of(self.counted), self._for_holdout("generator")
        return all(
            counted[name] + part * needed[name] <= limit
            for name, limit in self._limits().items()
            if name != "max_calls" and needed[name]
        )

    def cap_reached(self, call: Reservation) -> str:
        """The name of the cap that a call does not fit under, with none in flight."""
        amounts = amounts_of(self.counted + call.worst)
        passed = (
            n for n, most in self.ceiling(call.stage) if most is not None and amounts[n] > most
        )
        return next(passed, "max_calls")

    @property
    def overrun_cost(self) -> float:
        """The cost past which a job with no cost cap asks its owner whether to go on."""
        if self._budget.max_cost:
            return inf
        return max(_OVERRUN_COST, _OVERRUN_FACTOR * self.estimate.cost)

    def new_estimate(self, name: str) -> float | None:
        """What the planned calls will take of a cap, at the rate so far. None if none was made."""
        each = {SPLIT_OF[s]: work.each for s, work in self._allocation.items() if s != "cascade"}
        expected = sum(
            amounts_of(unit)[name] * self._calls[split] / unit.calls
            for split, unit in each.items()
            if unit.calls
        )
        used = amounts_of(self.used)[name]
        return amounts_of(self.estimate)[name] * used / expected if used and expected else None

    @property
    def counted(self) -> Spend:
        """What counts against the caps, leaving out the worst case of the calls in flight."""
        return self.used + self.lost + Spend(calls=self._calls.total())

    def _limits(self) -> dict[str, float]:
        return {name: limit for name, limit in self._budget if limit is not None}

    def _shares(self, spend: Spend) -> dict[str, float]:
        """The part of each cap that goes to a part of the plan.

        Tokens and cost are only estimated, so a part of the plan gets that part of a cap.
        """
        part, whole = amounts_of(spend), amounts_of(self.estimate)
        shares = {n: most * part[n] / (whole[n] or 1) for n, most in self._limits().items()}
        return shares | {"max_calls": spend.calls}

    def _holdout_left(self, stage: Stage) -> Spend:
        """The estimate of the holdout's calls that come after a stage."""
        holdout = self._allocation["holdout"].total if "holdout" in self._allocation else Spend()
        if stage == "holdout" or not holdout.calls:
            return Spend()
        return holdout * max(0.0, 1 - self._calls["holdout"] / holdout.calls)

    def _choosing(self, after: Stage) -> Spend:
        """The estimate of as much of the search and the race as comes after a stage."""
        later = list(SPLIT_OF)[list(SPLIT_OF).index(after) + 1 :]
        return total_of(
            {s: w for s, w in self._allocation.items() if s in later and s != "holdout"}
        )

    def _measure(self, call: Reservation, excess: Spend) -> None:
        if SPLIT_OF[call.stage] in self._like_holdout:
            self._excess += excess

    def _for_holdout(self, stage: Stage) -> dict[str, float]:
        """What a stage leaves of each cap: the holdout's share, until its need is measured."""
        left = self._holdout_left(stage)
        if self._excess.calls < _FEWEST_MEASURED:
            return self._shares(left)
        planned, excess = amounts_of(left), amounts_of(self._excess)
        needed = {}
        for name in self._limits():
            more = excess[name] * left.calls / self._excess.calls
            # The holdout's prompts with no examples have less to save, so half a saving counts.
            needed[name] = _HOLDOUT_MARGIN * max(planned[name] + max(more, more / 2), 0)
        return needed | {"max_calls": left.calls}
