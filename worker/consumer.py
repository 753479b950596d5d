"""Celery's side of a worker: one task, run on threads."""

from collections.abc import Callable

from celery import Celery, signals
from celery.apps.worker import Worker
from celery.worker import state

from app.engine.scheduling.broker import TASK


class _Worker(Worker):  # type: ignore[misc]
    def install_platform_tweaks(self, worker: Worker) -> None:
        """Celery's signal handlers print between our JSON lines, and fail on Ctrl-C."""


def consume(app: Celery, task: Callable[[str], None], slots: int) -> None:
    """Returns after `stop_consuming`, once the running tasks have."""
    app.task(task, name=TASK)
    app.conf.update(
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # A message must not wait behind a busy worker's jobs while another worker is idle.
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
    )
    # With a receiver on this signal, Celery leaves our logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # Threads, not forks: jobs mostly wait on a model, torch does not survive a fork, and all the
    # jobs share one copy of the embedding model.
    _Worker(
        app=app,
        pool="threads",
        concurrency=slots,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
    ).start()


def stop_consuming() -> None:
    state.should_stop = 0
