"""Joins the writes that wait for the database at the same time into one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class GroupCommit(Generic[T]):
    """Writes waiting items together, in the order added. None is held back to wait for others.

    `write` takes all of its items or none, and says which. If it does not take a group, each item
    is tried alone, so the outcomes never depend on how the items were grouped.
    """

    def __init__(self, write: Callable[[Sequence[T]], Awaitable[bool]]) -> None:
        self._write = write
        self._waiting: list[tuple[T, asyncio.Future[bool]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def add(self, item: T) -> bool:
        """Writes the item, and says whether it was taken once that is committed."""
        outcome: asyncio.Future[bool] = asyncio.Future()
        # If the caller is cancelled, asyncio would log an error as never retrieved.
        outcome.add_done_callback(asyncio.Future.exception)
        self._waiting.append((item, outcome))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_waiting())
        return await asyncio.shield(outcome)

    async def _write_waiting(self) -> None:
        while group := self._waiting:
            self._waiting = []
            is_taken = False
            if len(group) > 1:
                # An error comes again below, for just the items that it concerns.
                with suppress(Exception):
                    is_taken = await self._write([item for item, _ in group])
            for item, outcome in group:
                try:
                    outcome.set_result(is_taken or await self._write([item]))
                except Exception as error:
                    outcome.set_exception(error)
