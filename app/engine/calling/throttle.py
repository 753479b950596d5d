"""Keeps a job within an endpoint's concurrency and rate."""

import asyncio
from collections.abc import Collection, Mapping, Sequence

from app.engine.calling.stop_signal import StopSignal
from app.models.pacing import Pacer
from casebook.schemas.llm import LlmSpec, Role


class Throttle:
    def __init__(self, llms: Sequence[LlmSpec], signal: StopSignal, has_called: bool) -> None:
        """The strictest limits of `llms` hold for them all."""
        self.slots = asyncio.Semaphore(min(llm.concurrency for llm in llms))

        async def asked_wait() -> float:
            signal.check()
            return signal.quiet_seconds

        rate = min(filter(None, (llm.requests_per_minute for llm in llms)), default=None)
        self.turn = Pacer(
            rate, has_called=has_called, other_wait=asked_wait, sleep=signal.sleep
        ).turn


def throttles(
    llms: Mapping[Role, LlmSpec], signal: StopSignal, called: Collection[str]
) -> dict[Role, Throttle]:
    """Makes each role's throttle.

    Roles on one named endpoint share a throttle, since the operator's limits are for a job.
    """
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
