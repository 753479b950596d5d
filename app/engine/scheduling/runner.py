"""The one job runner. Celery and the in-process runner differ only in what wakes it."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from app import logs
from app.engine.scheduling.slice import Slice, heartbeat_seconds
from app.engine.scheduling.webhooks import WebhookSender
from app.models.endpoints import job_caps
from app.store import queue
from app.store.context import Context
from casebook.errors import Unavailable

log = logging.getLogger(__name__)

Wake = Callable[[str], None]
"""Asks some worker to look at a job. It never raises: the sweep makes up for a lost request."""
_SLICES_PER_SLOT = 4
"""Of one tenant, whose hanging calls could otherwise take any number of threads."""


class Runner:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.stopping = threading.Event()
        self._caps = job_caps(context.settings)
        self._busy: set[int] = set()
        self._slices: dict[threading.Thread, str] = {}
        """Each one's tenant. Some have left their slots, and only wait for replies."""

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
        except Unavailable as error:
            log.warning("No job could be claimed, so the sweep will try again. %s", error.message)
        except Exception:
            log.exception("No job could be claimed")
        finally:
            self._busy.discard(threading.get_ident())

    def due(self) -> list[str]:
        """The jobs for a sweep to wake: as many as there are free slots here.

        That covers leases that ran out, messages that were lost, and waits that are over.
        """
        db, free_slots = self.context.db, self.context.settings.worker_slots - len(self._busy)
        if db.is_disk_full():
            db.check()
        return queue.startable(db, self._caps, free_slots, self._full_tenants())

    def stop(self) -> None:
        """Waits until the slices that have begun are handed back."""
        self.stopping.set()
        for thread in list(self._slices):
            thread.join()

    def _full_tenants(self) -> list[str]:
        most = _SLICES_PER_SLOT * self.context.settings.worker_slots
        return [name for name, n in Counter(list(self._slices.values())).items() if n >= most]

    def keep_sweeping(self, sweep: Callable[[], object]) -> None:
        while not self.stopping.is_set():
            try:
                sweep()
            except Unavailable as error:
                self._await_database(error)
            except Exception:
                log.exception("The sweep failed")
            self.stopping.wait(self.context.settings.sweep_seconds)

    def _await_database(self, error: Unavailable) -> None:
        """Waits until the database is back.

        Leases run out while it is down. Their holders get the time to renew them, and so to store
        the replies that they have in hand, before the sweep gives their jobs away.
        """
        settings = self.context.settings
        while not self.stopping.is_set():
            log.warning("The sweep is waiting. %s", error.message)
            with suppress(Unavailable):
                self.context.db.check()
                self.stopping.wait(settings.sweep_seconds + 2 * heartbeat_seconds(settings))
                return
            self.stopping.wait(settings.sweep_seconds)

    def _take_turn(self, job_id: str | None) -> bool:
        db, seconds = self.context.db, self.context.settings.lease_seconds
        claim = queue.claim(db, self._caps, seconds, job_id, self._full_tenants())
        if claim is None:
            return False
        turn = Slice(self.context, claim, self.stopping)

        def run() -> None:
            logs.job_id.set(claim.job_id)
            self._slices[thread] = claim.tenant
            try:
                turn.run()
            finally:
                del self._slices[thread]

        (thread := threading.Thread(target=run, name="slice")).start()
        turn.needs_no_slot.wait()
        return True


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
        self._runner.stop()
        self._webhooks.__exit__()
