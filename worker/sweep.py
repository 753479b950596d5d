"""The sweep, on a thread beside Celery, so that it goes on when Celery's consumer does not."""

import logging
from collections.abc import Callable

from app.engine.runner import Runner

log = logging.getLogger(__name__)

_DEAF_SWEEPS = 30


class Sweep:
    def __init__(
        self, runner: Runner, publish: Callable[[str], bool], restart: Callable[[], None]
    ) -> None:
        self._runner = runner
        self._publish = publish
        self._restart = restart
        self._ignored = 0

    def heard_a_message(self) -> None:
        self._ignored = 0

    def __call__(self) -> None:
        published = []
        self._runner.sweep(lambda job_id: published.append(self._publish(job_id)))
        self._runner.context.settings.heartbeat_file.touch()
        # Kombu can stop consuming after a reconnect, with no error.
        self._ignored = self._ignored + 1 if any(published) else 0
        if self._ignored == _DEAF_SWEEPS:
            log.error("Jobs are due and Redis takes messages, but none arrives. Restarting")
            self._restart()
