"""Waits for jobs to stop. One query at a time serves every long poll of the process."""

import asyncio
from contextlib import suppress

from app.store import jobs
from app.store.database import Database
from casebook.errors import Unavailable

_STEP_SECONDS = 0.1


class LongPolls:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: dict[asyncio.Event, str] = {}
        self._watcher: asyncio.Task[None] | None = None

    async def wait(self, job_id: str, seconds: float) -> None:
        """Waits until the job is neither queued nor running, or the database is down."""
        stopped = asyncio.Event()
        self._waiting[stopped] = job_id
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(stopped.wait(), seconds)
        finally:
            del self._waiting[stopped]

    async def _watch(self) -> None:
        # Those that come during the query may be for jobs that it did not see yet.
        while waiting := list(self._waiting.items()):
            active: set[str] = set()
            with suppress(Unavailable):
                active = await asyncio.to_thread(jobs.active_ids, self._db)
            for stopped, job_id in waiting:
                if job_id not in active:
                    stopped.set()
            await asyncio.sleep(_STEP_SECONDS)
