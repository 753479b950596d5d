"""A service inside the command's own process, for when none is running."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from app.cli.processes import DEFAULT_HOST
from app.cli.service import build_server
from app.engine.scheduling.runner import Runner, Wake
from app.engine.scheduling.webhooks import WebhookSender
from app.store.context import Context
from casebook.errors import Unavailable


@contextmanager
def embedded_service(context: Context) -> Iterator[str]:
    """Starts a service and gives its URL. Leaving waits until the replies in flight are stored."""
    server = build_server(context, DEFAULT_HOST, 0, _runner_of_woken_jobs(context))
    thread = threading.Thread(target=server.run)
    with closing(context.db):
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise Unavailable("cannot_listen", "The embedded service did not start.")
                time.sleep(0.01)
            yield f"http://{DEFAULT_HOST}:{server.servers[0].sockets[0].getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def _runner_of_woken_jobs(context: Context) -> Iterator[Wake]:
    """Runs only the jobs that this command submits or resumes: others in the queue cost money."""
    runner = Runner(context)
    threads: list[threading.Thread] = []

    def wake(job_id: str) -> None:
        work = partial(runner.work, job_id, alone=True)
        threads.append(threading.Thread(target=runner.keep_sweeping, args=[work]))
        threads[-1].start()

    with WebhookSender(context):
        try:
            yield wake
        finally:
            runner.stopping.set()
            for thread in threads:
                thread.join()
            runner.stop()
