"""The operator's limits on a named endpoint, over all the requests that are served from it."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from app.models.pacing import Pacer
from app.settings import NamedEndpoint
from app.store import endpoint_turns
from app.store.database import Database


class EndpointLimits:
    """The rate holds over all processes, and the concurrency in each."""

    def __init__(self, db: Database, name: str, named: NamedEndpoint) -> None:
        is_stated = "concurrency" in named.model_fields_set
        self._slots = asyncio.Semaphore(named.concurrency if is_stated else sys.maxsize)
        self._pacer = Pacer(None)
        if rate := named.requests_per_minute:
            shared = partial(asyncio.to_thread, endpoint_turns.take, db, name, 60 / rate)
            self._pacer = Pacer(rate, other_wait=shared)
        self._next_of: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def call(self, tenant: str) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            # Each tenant has one call in line, so that they take turns.
            async with self._next_of[tenant]:
                await stack.enter_async_context(self._slots)
                async with self._pacer.turn():
                    pass
            yield
