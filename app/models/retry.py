"""The one retry policy for model calls. Longer waits belong to the job, in the database."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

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
    """Repeats an attempt that fails with one of the `faults`.

    It waits as long as the server asks, or else `backoff` seconds, doubling, with jitter.
    """
    times_seen: Counter[Fault] = Counter()
    while True:
        try:
            return await attempt()
        except CallFailed as failure:
            fault, asked = failure.fault, failure.retry_after or 0
            times_seen[fault] += 1
            if fault not in faults or times_seen[fault] >= ATTEMPTS[fault] or asked > LONGEST_WAIT:
                raise
        doubled = min(backoff * 2 ** (times_seen[fault] - 1), LONGEST_WAIT)
        await sleep(0 if fault is Fault.ADAPTED else asked or doubled * random.uniform(0.5, 1))
