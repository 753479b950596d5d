"""Why a slice ends before its job does."""

import asyncio
import contextlib
import time
from math import inf

from casebook.schemas.job import Status
from casebook.schemas.values import Notice


class Halt(Exception):
    """Send nothing new, store the replies in flight, and hand the job back to the queue."""


class Outage(Halt):
    """The endpoint is down or overloaded, so the job should wait before its next slice."""

    def __init__(self, why: Notice) -> None:
        self.why = why


class Stop(Halt):
    """The job needs its owner: it is paused, or has failed."""

    def __init__(self, status: Status, why: Notice) -> None:
        self.status = status
        self.why = why


class StopSignal:
    """Tells a slice's tasks to end. The first reason stands, unless that is a bare Halt."""

    def __init__(self) -> None:
        self.reason: Exception | None = None
        self.sent_at = inf
        self._sent = asyncio.Event()
        self._quiet_until = 0.0
        self._branches: list[StopSignal] = []

    def branch(self) -> "StopSignal":
        """A signal for a part of the work. It is sent with this one, and may be sent alone."""
        self._branches.append(branch := StopSignal())
        if self.reason:
            branch.send(Halt())
        return branch

    @property
    def quiet_seconds(self) -> float:
        """What is left of the longest wait that an endpoint asked for. It outlasts the slice."""
        return max(0, self._quiet_until - time.monotonic())

    def keep_quiet(self, seconds: float) -> None:
        self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)

    def send(self, reason: Exception) -> Exception:
        if self.reason is None or type(self.reason) is Halt:
            self.reason = reason
        self.sent_at = min(self.sent_at, time.monotonic())
        self._sent.set()
        for branch in self._branches:
            branch.send(Halt())
        return reason

    def check(self) -> None:
        if self.reason:
            raise Halt

    async def sleep(self, seconds: float) -> None:
        """Raises as soon as the signal is sent."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._sent.wait(), seconds)
        self.check()
