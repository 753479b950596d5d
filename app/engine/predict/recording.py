"""Stores a `predict` job's answers a few at a time, with its progress."""

import asyncio
import time
from collections.abc import Sequence

from app.engine.calling.ledger import Ledger
from app.engine.calling.stop_signal import StopSignal
from app.store.answers import Answer, Answered, Tally
from casebook.schemas.job import Progress

_SECONDS_BETWEEN_WRITES = 0.25


class Recorder:
    """An answer that a crash loses here costs nothing: the reply behind it is stored already."""

    def __init__(self, ledger: Ledger, stored: Tally, row_count: int) -> None:
        self._ledger = ledger
        self._row_count = row_count
        self._done_before = self._done = sum(stored.done.values())
        self._failed = stored.failed
        self._started = time.monotonic()
        self._unstored: list[Answered] = []
        self._writing = asyncio.Lock()

    @property
    def rows_left(self) -> int:
        return self._row_count - self._done

    def add(self, rows: Sequence[int], answer: Answer, digest: bytes | None = None) -> None:
        """Gives these rows one answer. With the `digest` of their input, later rows can find it."""
        first, *others = rows
        self._unstored.append(Answered(first, digest, answer))
        self._unstored += (Answered(row, None, answer) for row in others)

    async def store(self) -> None:
        """Returns once every answer that was added is stored."""
        async with self._writing:
            new = list(self._unstored)
            done = self._done + len(new)
            failed = self._failed + sum(each.answer.error is not None for each in new)
            progress = Progress(rows_done=done, rows_failed=failed, rows_to_answer=self._row_count)
            await self._ledger.write(self._ledger.lease.keep_answers, new, progress)
            del self._unstored[: len(new)]
            self._done, self._failed = done, failed
        self._ledger.has_progressed |= bool(new)
        seconds = time.monotonic() - self._started
        self._ledger.pace.rows_answered(done - self._done_before, seconds, self.rows_left)

    async def keep_storing(self, signal: StopSignal) -> None:
        """Runs until it is cancelled, or until a write fails, which ends the slice."""
        try:
            while True:
                await asyncio.sleep(_SECONDS_BETWEEN_WRITES)
                if self._unstored:
                    await self.store()
        except Exception as error:
            signal.send(error)
