"""The one loop that pays for a bandit's pulls, for the search and for the race."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeVar

from app.engine.calling.trials import UNPAID
from app.engine.optimize.running.baselines import EarlyBaselines
from app.engine.optimize.running.data import JobData, OptimizeRun
from app.engine.optimize.running.setup_check import SetupCheck
from app.evaluation.advice import LEAST_SCORED
from app.planning.budget import Stage
from app.selection.bandit import Bandit, Outcome, Pull
from app.selection.race import PULL_ROWS
from app.store.calls import CallResult

ArmT_contra = TypeVar("ArmT_contra", contravariant=True)
ArmT = TypeVar("ArmT")
Started = list[asyncio.Task[CallResult] | None]
"""A pull's trials, row by row. None for a row that it is not scored on."""
_LEAST_PART = 0.1
"""Of a stage's planned calls. A choice on fewer is not worth the holdout's cost."""


class Arms(Protocol[ArmT_contra]):
    """What a bandit's pulls mean for a job."""

    async def start(self, pull: Pull[ArmT_contra]) -> Started: ...

    def outcome(self, pull: Pull[ArmT_contra], results: Sequence[CallResult | None]) -> Outcome: ...

    async def checkpoint(self, pull: Pull[ArmT_contra], outcome: Outcome) -> None:
        """Stores the bandit, which has just been told this outcome."""


class Driver:
    def __init__(self, run: OptimizeRun, data: JobData) -> None:
        self.setup_check = SetupCheck(run, data)
        self._run = run
        self._concurrency = data.concurrency
        self._early = EarlyBaselines(run, data)
        self.progress = run.job.progress
        """As last stored. The search and the race each change their part."""
        self.leader_score: float | None = None
        """Of the recipe that leads the race."""

    async def drive(
        self, bandit: Bandit[ArmT], arms: Arms[ArmT], stage: Stage, allowance: int
    ) -> bool:
        """Pulls until the bandit stops. False if the stage's money ran out first."""
        started = deque([await arms.start(pull) for pull in bandit.pending])
        is_paid, is_winding_down = True, False
        while True:
            self._run.signal.check()
            while pull := bandit.ask(allowance if is_paid else bandit.spent):
                started.append(await arms.start(pull))
            if not started:
                return is_paid
            if not is_winding_down and self._is_winding_down(bandit, allowance):
                is_winding_down = True
                self._early.start_some()
            pull, trials = bandit.pending[0], started.popleft()
            await self._run.wait_for(filter(None, trials))
            results = [trial.result() if trial else None for trial in trials]
            if UNPAID in results:
                self._check_enough(stage)
                is_paid = False
            outcome = arms.outcome(pull, results)
            bandit.tell(outcome)
            await arms.checkpoint(pull, outcome)
            await self.setup_check.look()

    async def drive_while_spare(
        self,
        bandit: Bandit[ArmT],
        arms: Arms[ArmT],
        stage: Stage,
        allowance: int,
        keep: Callable[[int], Awaitable[None]],
        spare_trials: Callable[[], int],
    ) -> None:
        """Drives it again for as long as there are trials to spare.

        The search may have left some, and recipes that agree on a row share its call. `keep`
        stores each allowance before it is spent.
        """
        # A last round that leaves most of the endpoint idle is not worth its time.
        fewest = max(PULL_ROWS, self._concurrency // 4)
        while True:
            await keep(allowance)
            was_paid = await self.drive(bandit, arms, stage, allowance)
            spare = spare_trials()
            if not was_paid or bandit.spent < allowance or spare < fewest:
                return
            allowance = bandit.spent + spare

    def _is_winding_down(self, bandit: Bandit[ArmT], allowance: int) -> bool:
        """Whether slots are about to fall idle, in a job that will go on to its holdout.

        The calls in flight would tell more exactly, but they depend on the order of replies.
        """
        is_last = bandit.spent >= allowance
        has_few = sum(len(pull.rows) for pull in bandit.pending) < self._concurrency
        return self.setup_check.is_satisfied and (is_last or has_few)

    def _check_enough(self, stage: Stage) -> None:
        """Pauses before the bandit is told, so that a larger budget takes up the same pulls."""
        ledger, what = self._run.ledger, "choose a prompt and score the holdout"
        made = sum(key.split == "validation" for key in self._run.trials.results)
        needed = max(_LEAST_PART * ledger.allocation[stage].total.calls, 1)
        ledger.check_enough(what, made, needed)
        if not ledger.spending.can_pay_for_holdout(LEAST_SCORED):
            raise ledger.pause_for_budget(what)
