"""Every call is reserved in the database before it is sent."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import ParamSpec, TypeVar

from app.engine.calling.group_commit import GroupCommit
from app.engine.calling.pace import Pace
from app.planning.budget import Stage, ceiling, spare_trials, total_of
from app.planning.plan import Plan
from app.store.database import DISK_FULL
from app.store.leases import Lease, PaidCall
from casebook.errors import Unavailable
from casebook.schemas.job import Job, Spend, Usage
from casebook.schemas.spec import Budget
from casebook.schemas.values import Notice

P = ParamSpec("P")
T = TypeVar("T")

_DATABASE_PATIENCE = 120
"""Seconds for which a reply in hand is held while the database is down."""


class OutOfBudget(Exception):
    """The stage has spent its allowance. What is left of the budget is kept for a later phase."""


class Ledger:
    """Writes run in order on one thread, so the event loop never waits on the database."""

    def __init__(self, lease: Lease, job: Job, plan: Plan) -> None:
        self.lease = lease
        self.allocation = plan.allocate(job.spec.budget)
        self.pace = Pace(total_of(self.allocation).calls - job.usage.calls, job.waiting)
        self.holdout_calls = 0
        self.has_progressed = False
        """Until it has, a slice does not yield, or a job that is slow to load would starve."""
        self._budget = job.spec.budget
        self._warnings = list(job.warnings)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ledger")
        self._patient = True
        self._reservations = GroupCommit[tuple[Stage, Spend]](
            lambda wanted: self.write(self._reserve, wanted)
        )
        self._replies = GroupCommit[PaidCall](lambda paid: self.write(lease.store, paid))

    async def write(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a write that is safe to repeat, waiting out a restart of the database."""
        return await self._in_order(partial(self._patiently, partial(action, *args, **kwargs)))

    async def reserve(self, stage: Stage) -> None:
        self.pace.starts()
        # Repeating this after a lost commit counts a call twice, which errs on the safe side.
        if not await self._reservations.add((stage, Spend(calls=1))):
            raise OutOfBudget

    async def give_back(self, stage: Stage) -> None:
        """Never repeated: given back twice, a call could be spent past the cap."""
        with suppress(Unavailable):
            await self._in_order(partial(self._give_back, stage))

    async def settle(self, tokens: Usage) -> None:
        """Adds to the usage, for a call that left nothing to store."""
        await self.write(self.lease.settle, tokens)

    async def store(self, paid: PaidCall) -> None:
        """Stores a call, and adds what it used to the usage."""
        await self._replies.add(paid)

    def has_warned(self, code: str) -> bool:
        return any(warning.code == code for warning in self._warnings)

    async def warn(self, code: str, message: str) -> None:
        """A job has at most one warning of each code."""
        if not self.has_warned(code):
            self._warnings.append(Notice(code=code, message=message))
            await self.write(self.lease.warn, list(self._warnings))

    async def spare_trials(self, stage: Stage) -> int:
        """How many more trials the stage could pay for."""
        # Read together, or a holdout call reserved in between would count in only one of them.
        limit, used = await self.write(lambda: (self._ceiling(stage), self.lease.usage()))
        return spare_trials(limit, self.allocation[stage].each, used)

    def stop_waiting(self) -> None:
        """From now on a write fails at once if the database is down."""
        self._patient = False

    def close(self) -> None:
        self.stop_waiting()
        self._thread.shutdown()

    async def _in_order(self, action: Callable[[], T]) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, copy_context().run, action)

    def _patiently(self, action: Callable[[], T]) -> T:
        give_up_at = time.monotonic() + _DATABASE_PATIENCE
        while True:
            try:
                return action()
            except Unavailable as error:
                # A full disk is waited out however long it takes: starting again would pay again.
                if time.monotonic() > give_up_at and error.code != DISK_FULL.code:
                    self.stop_waiting()
                if not self._patient:
                    raise
            time.sleep(0.2)

    def _ceiling(self, stage: Stage) -> Budget:
        return ceiling(self._budget, self.allocation, stage, self.holdout_calls)

    def _reserve(self, wanted: Sequence[tuple[Stage, Spend]]) -> bool:
        """Reserves all or none. Stages have different ceilings, so a mix of them is refused."""
        stage = wanted[0][0]
        if any(other != stage for other, _ in wanted):
            return False
        total = sum((spend for _, spend in wanted), Spend())
        reserved = self.lease.reserve(total, self._ceiling(stage))
        self._count(stage, total.calls if reserved else 0)
        return reserved

    def _give_back(self, stage: Stage) -> None:
        self.lease.settle(Usage(calls=-1))
        self._count(stage, -1)

    def _count(self, stage: Stage, calls: int) -> None:
        self.has_progressed = True
        self.pace.called(calls)
        if stage == "holdout":
            self.holdout_calls += calls
