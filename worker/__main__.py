"""What `casebook worker` runs: a Celery worker with one task, and the sweep beside it."""

import os
import signal
import sys
import threading
from functools import partial

from celery import signals

from app import logs
from app.cli.startup import open_context, read_settings
from app.cli.terminal import refusals_as_one_line
from app.engine.broker import TASK, celery_app, publish
from app.engine.runner import Runner
from worker.sweep import Sweep


@refusals_as_one_line()
def main() -> None:
    settings = read_settings()
    if settings.redis_url is None:
        sys.exit("A worker needs REDIS_URL. Without it, `casebook serve` runs the jobs itself.")
    logs.configure(settings.log_level)
    runner = Runner(open_context(settings))
    app = celery_app(settings.redis_url.get_secret_value())
    deaf = threading.Event()

    def restart() -> None:
        deaf.set()
        os.kill(os.getpid(), signal.SIGTERM)

    sweep = Sweep(runner, partial(publish, app), restart)

    def look_at_job(job_id: str) -> None:
        sweep.heard_a_message()
        runner.work(job_id)

    app.task(look_at_job, name=TASK)
    app.conf.update(
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
    )
    # With a receiver on this signal, Celery leaves our logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_shutting_down.connect(lambda **_: runner.stopping.set(), weak=False)
    threading.Thread(target=runner.keep_sweeping, args=[sweep], daemon=True).start()
    # Threads, not forks: jobs mostly wait on a model, torch does not survive a fork, and all the
    # jobs share one copy of the embedding model.
    app.Worker(
        pool="threads",
        concurrency=settings.worker_slots,
        prefetch_multiplier=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
    ).start()
    if deaf.is_set():
        os.execv(sys.executable, sys.orig_argv)


if __name__ == "__main__":
    main()
