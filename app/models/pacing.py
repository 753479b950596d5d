"""Spaces calls evenly, for jobs and for serving."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager


async def _no_wait() -> float:
    return 0


class Pacer:
    def __init__(
        self,
        per_minute: float | None,
        *,
        has_called: bool = False,
        other_wait: Callable[[], Awaitable[float]] = _no_wait,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        """`has_called` a moment ago. `other_wait` gives the seconds that something else demands."""
        self._spacing = 60 / per_minute if per_minute else 0
        self._next_call = time.monotonic() + (self._spacing if has_called else 0)
        self._other_wait = other_wait
        self._sleep = sleep
        self._in_turn = asyncio.Lock()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waits until a call may start. The next is spaced from the end of the block."""
        async with self._in_turn:
            while (wait := self._next_call - time.monotonic()) > 0 or (
                wait := await self._other_wait()
            ) > 0:
                await self._sleep(wait)
            if self._spacing:
                yield
                self._next_call = time.monotonic() + self._spacing
                return
        # With no rate to keep, blocks may overlap.
        yield
