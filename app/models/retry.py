"""The one retry policy for model calls. Longer waits belong to the job, in the database."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState

from app.models.language_model import CallFailed, Fault

T = TypeVar("T")

LONGEST_WAIT = 10
ATTEMPTS = {Fault.ADAPTED: 20, Fault.RATE_LIMITED: 6, Fault.UNAVAILABLE: 4}
"""The faults that may pass. An unavailable endpoint gets the fewest, as each may be billed."""


async def with_retries(
    attempt: Callable[[], Awaitable[T]],
    backoff: float,
    faults: Collection[Fault] = tuple(ATTEMPTS),
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
) -> T:
    """Wait as long as the server asks, or else `backoff` seconds, doubling, with jitter."""
    failures: list[CallFailed] = []

    def times_seen() -> int:
        return sum(failure.fault is failures[-1].fault for failure in failures)

    def may_pass(state: RetryCallState) -> bool:
        failure = state.outcome.exception() if state.outcome else None
        if not isinstance(failure, CallFailed) or failure.fault not in faults:
            return False
        failures.append(failure)
        return times_seen() < ATTEMPTS[failure.fault] and (failure.retry_after or 0) <= LONGEST_WAIT

    def wait(_state: RetryCallState) -> float:
        if failures[-1].fault is Fault.ADAPTED:
            return 0
        doubled: float = min(backoff * 2 ** (times_seen() - 1), LONGEST_WAIT)
        return failures[-1].retry_after or doubled * random.uniform(0.5, 1)

    async def once() -> T:
        return await attempt()

    return await AsyncRetrying(retry=may_pass, wait=wait, sleep=sleep)(once)
