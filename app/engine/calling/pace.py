"""How a slice is getting on, for the heartbeat to report."""

import time

from app.store.jobs import Activity
from casebook.schemas.values import Notice

_PATIENCE = 2
"""Seconds of nothing but failures after which a job is said to be waiting."""


class Pace:
    def __init__(self, calls_left: int, waiting: Notice | None) -> None:
        self._calls_left = calls_left
        self._failure = waiting
        self._failing_since = time.monotonic() - _PATIENCE
        self._rows: tuple[int, int] | None = None
        self._backlog_seconds: float | None = None
        self._begin()

    def _begin(self) -> None:
        self._started: float | None = None
        self._done = 0

    def starts(self) -> None:
        self._started = self._started or time.monotonic()

    def called(self, calls: int) -> None:
        self._done += calls
        self._calls_left -= calls

    def embedded(self, new: int, done: int, total: int) -> None:
        """Notes that `new` rows were embedded.

        `done` counts the rows that were embedded before this slice too.
        """
        self._done += new
        self._rows = (done, total) if done < total else None
        if done == total:
            self._begin()

    def rows_answered(self, new: int, seconds: float, left: int) -> None:
        """Notes that this slice has answered `new` rows so far. Not every row takes a call."""
        self._backlog_seconds = round(left * seconds / new, 1) if new else None

    def answered(self) -> None:
        self._failure = None

    def failed(self, why: Notice) -> None:
        if self._failure is None:
            self._failing_since = time.monotonic()
        self._failure = why

    def seconds_left(self) -> float | None:
        if self._backlog_seconds is not None:
            return self._backlog_seconds
        if not (self._started and self._done):
            return None
        left = self._rows[1] - self._rows[0] if self._rows else max(0, self._calls_left)
        return round(left * (time.monotonic() - self._started) / self._done, 1)

    def activity(self) -> Activity:
        done, total = self._rows or (None, None)
        is_stuck = time.monotonic() - self._failing_since >= _PATIENCE
        waiting = self._failure if is_stuck else None
        return Activity(rows_embedded=done, rows_to_embed=total, waiting=waiting)
