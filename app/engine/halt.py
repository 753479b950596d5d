"""Why a slice ends before its job does."""

import asyncio
import contextlib

from app.domain.job import Status
from app.domain.values import Notice


class Halt(Exception):
    """Send nothing new, store the replies in flight, and hand the job back to the queue."""


class Outage(Halt):
    """The endpoint is down or overloaded, so the job should wait before its next slice."""

    def __init__(self, why: Notice, retry_after: float | None) -> None:
        self.why = why
        self.retry_after = retry_after


class Stop(Halt):
    """The job needs its owner: it is paused, or has failed."""

    def __init__(self, status: Status, why: Notice) -> None:
        self.status = status
        self.why = why


class Brake:
    """Shared by a slice's tasks. The first reason to end the slice stands."""

    def __init__(self) -> None:
        self.reason: Exception | None = None
        self._applied = asyncio.Event()

    def apply(self, reason: Exception) -> Exception:
        self.reason = self.reason or reason
        self._applied.set()
        return reason

    def check(self) -> None:
        if self.reason:
            raise Halt

    async def sleep(self, seconds: float) -> None:
        """Raises as soon as the brake is applied."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._applied.wait(), seconds)
        self.check()
