"""The sweep, on a thread beside Celery, so that it goes on when Celery's consumer does not."""

import logging
from collections.abc import Callable

from app.engine.scheduling.runner import Runner
from app.store.caches import forget_deleted

log = logging.getLogger(__name__)

_DEAF_LEASES = 3
"""A minute by default, which is longer than Celery ever waits before it reconnects."""


class Sweep:
    def __init__(
        self, runner: Runner, publish: Callable[[str], bool], restart: Callable[[], None]
    ) -> None:
        self._runner = runner
        self._settings = runner.context.settings
        self._publish = publish
        self._restart = restart
        self._seconds_ignored = 0.0

    def heard_a_message(self) -> None:
        self._seconds_ignored = 0

    def __call__(self) -> None:
        due = self._runner.due()
        self._settings.heartbeat_file.touch()
        forget_deleted(self._runner.context.db)
        if due and all(map(self._publish, due)):
            self._seconds_ignored += self._settings.sweep_seconds
        else:
            self._seconds_ignored = 0
        # Kombu can stop consuming after a reconnect, with no error.
        if self._seconds_ignored > _DEAF_LEASES * self._settings.lease_seconds:
            log.error("Jobs are due and Redis takes messages, but none arrives. Restarting")
            self._restart()
