"""A tenant's share of this process, so that its slow requests hold up only its own."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread

from casebook.errors import OverQuota

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 16
_THREADS_FOR_A_JOB = 4
"""So that requests for a job that is still being loaded leave threads for the tenant's others."""


class Tenant:
    def __init__(self, most_open: int, uploading: asyncio.Lock) -> None:
        """All tenants share the lock `uploading`."""
        self._most_open = most_open
        self._open = 0
        self._uploading = uploading
        self._next_upload = asyncio.Lock()
        self.threads = CapacityLimiter(_THREADS)
        self.for_job: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @contextmanager
    def request(self) -> Iterator[None]:
        if self._open >= self._most_open:
            raise OverQuota(
                "too_many_open_requests",
                f"Your quota `open_requests` allows {self._most_open:,} requests at once, long "
                "polls included. Try again when one has ended.",
            )
        self._open += 1
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)
            self._open -= 1

    @asynccontextmanager
    async def large_upload(self) -> AsyncIterator[None]:
        """Waits for the turn to parse a large upload.

        Each tenant has one in line, so they alternate.
        """
        async with self._next_upload, self._uploading:
            yield


current: ContextVar[Tenant] = ContextVar("tenant")


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs `work` on one of the threads of the tenant whose request this is."""
    tenant = current.get(None)
    return await to_thread.run_sync(
        partial(work, *args, **kwargs), limiter=tenant.threads if tenant else None
    )


async def in_thread_for(job: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs work that may have to load a job's pool, within that job's share of the threads.

    `job` is its id or an alias.
    """
    async with current.get().for_job.setdefault(job, asyncio.Semaphore(_THREADS_FOR_A_JOB)):
        return await in_thread(work, *args, **kwargs)
