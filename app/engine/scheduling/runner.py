"""The one job runner. Celery and the in-process runner differ only in what wakes it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from app import logs
from app.engine.scheduling.slice import Slice, heartbeat_seconds
from app.engine.scheduling.webhooks import WebhookSender
from app.models.endpoints import job_caps
from app.store import queue
from app.store.context import Context
from casebook._domain.errors import Unavailable

log = logging.getLogger(__name__)

Wake = Callable[[str], None]
"""Asks some worker to look at a job. It never raises: the sweep makes up for a lost request."""


class Runner:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.stopping = threading.Event()
        self._caps = job_caps(context.settings)
        self._busy: set[int] = set()

    def work(self, job_id: str | None, *, alone: bool = False) -> None:
        """Run a slice of this job if it is due, then of whichever is next, until none is.

        So under a backlog the database decides whose turn it is, not the order of messages.
        With `alone`, no other job is run.
        """
        self._busy.add(threading.get_ident())
        try:
            while not self.stopping.is_set() and (
                self._take_turn(job_id) or (job_id and not alone)
            ):
                job_id = job_id if alone else None
        except Unavailable:
            log.warning("The database is unavailable. The sweep will try again")
        except Exception:
            log.exception("A slice could not be run. Its lease will run out")
        finally:
            self._busy.discard(threading.get_ident())

    def due(self) -> list[str]:
        """The jobs for a sweep to wake: as many as there are free slots here.

        That covers leases that ran out, messages that were lost, and waits that are over.
        """
        free_slots = self.context.settings.worker_slots - len(self._busy)
        return queue.startable(self.context.db, self._caps, free_slots)

    def keep_sweeping(self, sweep: Callable[[], object]) -> None:
        while not self.stopping.is_set():
            try:
                sweep()
            except Unavailable:
                self._await_database()
            except Exception:
                log.exception("The sweep failed")
            self.stopping.wait(self.context.settings.sweep_seconds)

    def _await_database(self) -> None:
        """Leases run out while it is down. Their holders get the time to renew them, and so to
        store the replies that they have in hand, before the sweep gives their jobs away.
        """
        settings = self.context.settings
        while not self.stopping.is_set():
            log.warning("The sweep cannot reach the database")
            with suppress(Unavailable):
                self.context.db.check()
                self.stopping.wait(settings.sweep_seconds + 2 * heartbeat_seconds(settings))
                return
            self.stopping.wait(settings.sweep_seconds)

    def _take_turn(self, job_id: str | None) -> bool:
        claim = queue.claim(
            self.context.db, self._caps, self.context.settings.lease_seconds, job_id
        )
        if claim:
            token = logs.job_id.set(claim.job_id)
            try:
                Slice(self.context, claim, self.stopping).run()
            finally:
                logs.job_id.reset(token)
        return claim is not None


class InProcessRunner:
    """Runs jobs on threads of the API's own process, for use without Redis."""

    def __init__(self, context: Context) -> None:
        self._runner = Runner(context)
        self._slots = ThreadPoolExecutor(context.settings.worker_slots, "job")
        self._webhooks = WebhookSender(context)
        self._sweeper = threading.Thread(target=self._runner.keep_sweeping, args=[self._sweep])

    def _sweep(self) -> None:
        for job_id in self._runner.due():
            self.wake(job_id)

    def wake(self, job_id: str) -> None:
        if not self._runner.stopping.is_set():
            self._slots.submit(self._runner.work, job_id)

    def __enter__(self) -> Wake:
        self._webhooks.__enter__()
        self._sweeper.start()
        return self.wake

    def __exit__(self, *exception: object) -> None:
        """Waits until every running job is handed back."""
        self._runner.stopping.set()
        self._sweeper.join()
        self._slots.shutdown()
        self._webhooks.__exit__()
