"""Keeps a job within an endpoint's concurrency and rate."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager

from app.engine.calling.stop_signal import StopSignal
from casebook._domain.job import Role
from casebook._domain.llm import LlmSpec


class Throttle:
    def __init__(self, llms: Sequence[LlmSpec], signal: StopSignal, has_called: bool) -> None:
        """The strictest limits of `llms` hold for them all."""
        self.slots = asyncio.Semaphore(min(llm.concurrency for llm in llms))
        self._signal = signal
        self._pace = asyncio.Lock()
        rates = [llm.requests_per_minute for llm in llms if llm.requests_per_minute]
        self._spacing = 60 / min(rates) if rates else 0
        # An earlier slice may have called a moment ago.
        self._next_call = time.monotonic() + self._spacing * has_called

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waits until a call may start. The next is spaced from the end of the block."""
        async with self._pace:
            while (wait := max(self._next_call - time.monotonic(), self._signal.quiet_seconds)) > 0:
                await self._signal.sleep(wait)
            self._signal.check()
            yield
            self._next_call = time.monotonic() + self._spacing


def throttles(
    llms: Mapping[Role, LlmSpec], signal: StopSignal, called: Collection[str]
) -> dict[Role, Throttle]:
    """Roles on one named endpoint share a throttle, since the operator's limits are for a job."""
    groups: dict[str | tuple[Role], list[Role]] = {}
    for role, llm in llms.items():
        groups.setdefault(llm.endpoint or (role,), []).append(role)
    by_role: dict[Role, Throttle] = {}
    for roles in groups.values():
        has_called = any(role in called for role in roles)
        by_role |= dict.fromkeys(
            roles, Throttle([llms[role] for role in roles], signal, has_called)
        )
    return by_role
