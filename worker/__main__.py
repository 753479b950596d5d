"""What `casebook worker` runs: a Celery worker with one task, and the sweep beside it."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial

from tenacity import Retrying, retry_if_exception_type, wait_fixed

from app import logs
from app.cli.startup import open_context, read_settings
from app.cli.terminal import refusals_as_one_line
from app.engine.scheduling.broker import celery_app, publish
from app.engine.scheduling.runner import Runner
from app.engine.scheduling.webhooks import WebhookSender
from app.settings import Settings
from app.store.context import Context
from casebook.errors import Unavailable
from worker.consumer import consume, stop_consuming
from worker.sweep import Sweep

log = logging.getLogger("worker")

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@refusals_as_one_line()
def main() -> None:
    _on_stop_signal(signal.SIG_DFL)
    settings = read_settings()
    if settings.redis_url is None:
        sys.exit("A worker needs REDIS_URL. Without it, `casebook serve` runs the jobs itself.")
    logs.configure(settings.log_level)
    runner = Runner(_open_patiently(settings))
    app = celery_app(settings.redis_url.get_secret_value())
    told_to_stop = threading.Event()

    def wind_down() -> None:
        runner.stopping.set()
        stop_consuming()

    def stop(*_signal: object) -> None:
        """A second signal ends the process at once."""
        _on_stop_signal(signal.SIG_DFL)
        told_to_stop.set()
        wind_down()

    sweep = Sweep(runner, partial(publish, app), restart=wind_down)

    def look_at_job(job_id: str) -> None:
        sweep.heard_a_message()
        runner.work(job_id)

    gc.freeze()  # so that collections skip every module's objects
    _on_stop_signal(stop)
    threading.Thread(target=runner.keep_sweeping, args=[sweep], daemon=True).start()
    try:
        with WebhookSender(runner.context):
            consume(app, look_at_job, settings.worker_slots)
    finally:
        runner.stop()
    if not told_to_stop.is_set():
        os.execv(sys.executable, sys.orig_argv)


def _on_stop_signal(handler: Callable[..., None] | signal.Handlers) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def _open_patiently(settings: Settings) -> Context:
    retrying = Retrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_fixed(settings.sweep_seconds),
        before_sleep=lambda state: log.warning(
            "Waiting for the database. %s", state.outcome and state.outcome.exception()
        ),
    )
    return retrying(open_context, settings, beside_others=True)


if __name__ == "__main__":
    main()
