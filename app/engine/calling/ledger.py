"""Every call is counted, and its worst case reserved, in the database before it is sent."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from math import inf
from typing import ParamSpec, TypeVar

from app.engine.calling.budget_notices import OVER_ESTIMATE, out_of_budget, over_estimate
from app.engine.calling.group_commit import GroupCommit
from app.engine.calling.pace import Pace
from app.engine.calling.stop_signal import Stop, StopSignal
from app.planning.budget import Stage, spare_trials, total_of
from app.planning.plan import Plan
from app.planning.spending import Reservation, Spending
from app.store.database import DISK_FULL
from app.store.leases import Charge, Lease, PaidCall
from casebook.errors import Unavailable
from casebook.schemas.job import Job, Spend, Split
from casebook.schemas.spec import Budget
from casebook.schemas.values import Notice

P = ParamSpec("P")
T = TypeVar("T")

_DATABASE_PATIENCE = 120
"""Seconds for which a reply in hand is held while the database is down."""
_SECONDS_BETWEEN_LOOKS = 1
"""How often a call that waits for room checks whether the slice has ended."""


class OutOfBudget(Exception):
    """The stage has spent its allowance. What is left of the budget is kept for a later phase."""


class Ledger:
    """Writes run in order on one thread, so the event loop never waits on the database."""

    def __init__(self, lease: Lease, job: Job, plan: Plan, signal: StopSignal) -> None:
        self.lease = lease
        self.allocation = plan.allocate(job.spec.budget)
        self.pace = Pace(total_of(self.allocation).calls - job.usage.calls, job.waiting)
        self.has_progressed = False
        """Until it has, a slice does not yield, or a job that is slow to load would starve."""
        self._spec = job.spec
        self._signal = signal
        self.spending: Spending
        self._in_flight = Spend()
        """The worst case of the calls that are under way, or being reserved."""
        self._room_was_freed = asyncio.Event()
        self._first_in_line = asyncio.Lock()
        self._in_line = 0
        self._refused: Reservation
        """The last call that could not be paid for."""
        self._warnings = list(job.warnings)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ledger")
        self._patient = True
        self._reservations = GroupCommit[Reservation](self._reserve_together)
        self._replies = GroupCommit[PaidCall](lambda paid: self.write(lease.store, paid))

    async def write(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a write that is safe to repeat, waiting out a restart of the database."""
        return await self._in_order(partial(self._patiently, partial(action, *args, **kwargs)))

    async def open(self, stored_calls: Mapping[Split, int]) -> None:
        """Reads what the job has spent. It comes before any call."""
        used, reserved = await self.write(self.lease.usage), await self.write(self.lease.reserved)
        self.spending = Spending(self._spec, self.allocation, used, reserved, stored_calls)

    async def reserve(self, call: Reservation) -> None:
        """Counts a call and reserves its worst case.

        A call that does not fit waits, in order, for those in flight to free what they hold.
        """
        self.pace.starts()
        if not self._in_line and await self._take_room(call, self._reservations.add):
            return
        self._in_line += 1
        try:
            async with self._first_in_line:
                await self._wait_for_room(call)
        finally:
            self._in_line -= 1

    async def give_back(self, call: Reservation) -> None:
        """Frees the reservation of a call that was never sent, or was refused."""
        await self._settle(Charge(Spend(calls=-1), call.worst))
        self._count(call.stage, -1)
        self._free(call)

    async def write_off(self, call: Reservation, charge: Charge) -> None:
        """Charges for a call that may be billed, and left nothing to store."""
        await self._settle(charge)
        unknown = (call.worst + charge.released * -1).replace(calls=0)
        self.spending.wasted(call, charge.used, unknown)
        self._free(call)

    async def store(self, paid: PaidCall, reserved: Reservation | None = None) -> None:
        """Stores a call. If it was `reserved`, what it used takes the place of its worst case."""
        await self._replies.add(paid)
        if reserved:
            self.spending.answered(reserved, paid.charge.used)
            self._free(reserved)

    def check_enough(self, what: str, done: int, needed: float, after_losses: float = 1) -> None:
        """After calls went unpaid: pauses the job, unless it has `done` enough to go on with.

        A cap on calls is planned exactly, and only lost calls pass it. Then the job needs only
        `after_losses`, so that a crash does not leave it waiting for its owner.
        """
        if self.spending.cap_reached(self._refused) == "max_calls":
            needed = after_losses
        if done < needed:
            raise self.pause_for_budget(what)

    def pause_for_budget(self, what: str) -> Stop:
        """After calls went unpaid that the job cannot do without."""
        return Stop("paused", out_of_budget(self.spending, self._refused, what))

    def has_warned(self, code: str) -> bool:
        return any(warning.code == code for warning in self._warnings)

    async def warn(self, code: str, message: str) -> None:
        """Adds a warning to the job, unless it has one with this code."""
        if not self.has_warned(code):
            self._warnings.append(Notice(code=code, message=message))
            await self.write(self.lease.warn, list(self._warnings))

    def spare_trials(self, stage: Stage) -> int:
        """How many more trials the stage could pay for."""
        limit, each = self.spending.ceiling(stage), self.allocation[stage].each
        return spare_trials(limit, each, self.spending.counted)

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

    async def _wait_for_room(self, call: Reservation) -> None:
        while True:
            await self._signal.sleep(self._signal.quiet_seconds)
            await self._pause_if_over_estimate(call)
            if not (others := self._in_flight.calls):
                break
            if await self._take_room(call, self._reservations.add):
                return
            # Nothing starts while this one is first in line, so the count can only fall.
            if self._in_flight.calls == others:
                self._room_was_freed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._room_was_freed.wait(), _SECONDS_BETWEEN_LOOKS)
        if not await self._take_room(call, self._reserve_alone):
            self._refused = call
            raise OutOfBudget

    async def _take_room(
        self, call: Reservation, reserve: Callable[[Reservation], Awaitable[bool]]
    ) -> bool:
        if self.spending.used.cost + self._in_flight.cost > self._overrun_cost(call):
            return False
        self._in_flight += call.worst
        if not (is_taken := await reserve(call)):
            self._free(call)
        return is_taken

    def _free(self, call: Reservation) -> None:
        left = self._in_flight + call.worst * -1
        self._in_flight = left if left.calls else Spend()
        self._room_was_freed.set()

    def _overrun_cost(self, call: Reservation) -> float:
        # The warning stays with the job, which is how `resume` goes on regardless.
        may_pause = call.worst.cost and not self.has_warned(OVER_ESTIMATE)
        return self.spending.overrun_cost if may_pause else inf

    async def _pause_if_over_estimate(self, call: Reservation) -> None:
        if self.spending.used.cost > self._overrun_cost(call):
            notice = over_estimate(self.spending)
            stop = self._signal.send(Stop("paused", notice))
            await self.warn(notice.code, notice.message)
            raise stop

    async def _reserve_together(self, calls: Sequence[Reservation]) -> bool:
        """Reserves all or none. Stages have different ceilings, so a mix of them is refused."""
        stage = calls[0].stage
        if any(call.stage != stage for call in calls):
            return False
        worst = sum((call.worst for call in calls), Spend())
        return await self._reserve(stage, worst, self.spending.ceiling(stage))

    async def _reserve_alone(self, call: Reservation) -> bool:
        ceiling = self.spending.last_resort(call.stage) or self.spending.ceiling(call.stage)
        return await self._reserve(call.stage, call.worst, ceiling)

    async def _reserve(self, stage: Stage, worst: Spend, ceiling: Budget) -> bool:
        # Repeating this after a lost commit counts a call twice, which errs on the safe side.
        is_reserved = await self.write(self.lease.reserve, worst, ceiling)
        self._count(stage, worst.calls if is_reserved else 0)
        return is_reserved

    async def _settle(self, charge: Charge) -> None:
        """Never repeated: released twice, a reservation could be spent past the cap."""
        with suppress(Unavailable):
            await self._in_order(partial(self.lease.settle, charge))

    def _count(self, stage: Stage, calls: int) -> None:
        self.has_progressed = True
        self.pace.called(calls)
        self.spending.started(stage, calls)
