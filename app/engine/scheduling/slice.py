"""One worker's turn at one job: from the claim until the job ends or is handed back."""

import asyncio
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from math import inf

from app.engine.calling.ledger import Ledger
from app.engine.calling.pace import Pace
from app.engine.calling.stop_signal import Halt, Outage, Stop, StopSignal
from app.engine.kinds import KINDS
from app.engine.stages.job_run import open_run
from app.models.endpoints import job_caps
from app.settings import Settings
from app.store import jobs, queue
from app.store.context import Context
from app.store.database import DISK_FULL
from app.store.leases import Lease, LeaseLost, NotRunning
from casebook.errors import CasebookError, NotFound, Unavailable
from casebook.schemas.result import Result
from casebook.schemas.values import Notice

log = logging.getLogger(__name__)

MOST_CRASHES = 5
MOST_OUTAGES = 5
_LONGEST_RETRY_AFTER = 3600
_SECONDS_IN_SLOT = 2
"""How long a slice that has stopped calling keeps its slot, while it waits for its last replies."""
_SECONDS_AFTER_CANCEL = 120
"""How long a cancelled job waits for them. It is the default timeout, so most lose none."""


def heartbeat_seconds(settings: Settings) -> float:
    return min(1, settings.lease_seconds / 5)


class Slice:
    def __init__(self, context: Context, claim: queue.Claim, stopping: threading.Event) -> None:
        self._context = context
        self._claim = claim
        self._stopping = stopping
        self._lease = Lease(context.db, claim)
        self._heartbeat = ThreadPoolExecutor(1, "heartbeat")
        """Its own thread, since slow readings of replies can fill the event loop's."""
        self.needs_no_slot = threading.Event()
        """It has ended, or only waits for calls in flight, which may hang for an hour."""

    def run(self) -> None:
        try:
            if self._claim.crashes >= MOST_CRASHES:
                message = (
                    f"The job crashed its worker {MOST_CRASHES} times in a row. The worker's log "
                    "has the cause. Its replies are kept, and `continue_from` can use them."
                )
                self._lease.end("failed", Notice(code="job_crashed", message=message))
            else:
                log.info("The slice began", extra={"epoch": self._claim.epoch})
                asyncio.run(self._run())
        except (LeaseLost, NotFound):
            log.warning("The job has another worker now, or was deleted")
        except Unavailable as error:
            log.warning("The slice could not end, so its lease will run out. %s", error.message)
        except Exception:
            log.exception("A slice could not be run. Its lease will run out")
        finally:
            self.needs_no_slot.set()

    async def _run(self) -> None:
        db, claim, signal = self._context.db, self._claim, StopSignal()
        job, inputs = jobs.get(db, claim.tenant, claim.job_id), jobs.inputs(db, claim.job_id)
        ledger = Ledger(self._lease, job, inputs.plan, signal)

        async def run_job() -> Result | None:
            after_outage = claim.outages > 0
            async with open_run(
                self._context, claim.tenant, job, inputs, ledger, signal, after_outage
            ) as run:
                return await KINDS[job.kind].run(run)

        work = asyncio.create_task(run_job())
        try:
            await self._keep_lease(work, ledger, signal)
            ending = Halt() if work.cancelled() else work.exception() or work.result()
            if isinstance(ending, Exception):
                signal.send(ending)
                ending = signal.reason or ending
            await ledger.write(self._close, ending, signal.quiet_seconds)
        finally:
            self._heartbeat.shutdown(wait=False)
            ledger.close()

    async def _keep_lease(
        self, work: asyncio.Task[Result | None], ledger: Ledger, signal: StopSignal
    ) -> None:
        """The heartbeat, until `work` is done. It also decides when the turn is over."""
        settings = self._context.settings
        started, give_up_at, is_stopping = time.monotonic(), inf, False
        while not (await asyncio.wait([work], timeout=heartbeat_seconds(settings)))[0]:
            if time.monotonic() > signal.sent_at + _SECONDS_IN_SLOT:
                self.needs_no_slot.set()
            if self._stopping.is_set() and not is_stopping:
                signal.send(Halt())
                is_stopping = True
                give_up_at = min(give_up_at, time.monotonic() + settings.shutdown_seconds)
                log.info("Stopping, once the calls in flight are stored")
            if time.monotonic() > give_up_at:
                ledger.stop_waiting()
                work.cancel()
            try:
                elapsed = time.monotonic() - started
                overtime = ledger.has_progressed and elapsed > settings.slice_seconds
                beat = partial(copy_context().run, self._beat, ledger.pace, overtime)
                if await asyncio.get_running_loop().run_in_executor(self._heartbeat, beat):
                    signal.send(Halt())
            except NotRunning as error:
                signal.send(error)
                if error.args == ("cancelled",):
                    give_up_at = min(give_up_at, time.monotonic() + _SECONDS_AFTER_CANCEL)
            except LeaseLost as error:
                signal.send(error)
                work.cancel()
            except Unavailable as error:
                log.warning("The lease could not be renewed. %s", error.message)

    def _beat(self, pace: Pace, overtime: bool) -> bool:
        """Renew the lease, and say whether to yield. With nobody waiting there is no need."""
        db, settings = self._context.db, self._context.settings
        self._lease.renew(settings.lease_seconds, pace.seconds_left(), pace.activity())
        return overtime and queue.is_in_the_way(db, job_caps(settings), self._claim.job_id)

    def _close(self, ending: Result | BaseException | None, quiet: float) -> None:
        """Ends the job or hands it back, as the slice's `ending` says.

        `quiet` is the seconds for which the endpoint asked not to be called.
        """
        backoff = self._context.settings.backoff_seconds
        match ending:
            case Result() | None:
                self._lease.end("succeeded", result=ending)
            case Stop():
                self._lease.end(ending.status, ending.why)
            case Outage():
                self._wait_out(ending.why, backoff, quiet)
            case Halt() | NotRunning() | LeaseLost():
                self._lease.hand_back(min(quiet, _LONGEST_RETRY_AFTER))
            case CasebookError() if ending.code not in ("database_unavailable", DISK_FULL.code):
                self._lease.end("paused", Notice(code=ending.code, message=ending.message))
            case _:
                self._lease.hand_back(backoff, crash=True)
                log.error("The job crashed", exc_info=ending)
        log.info("The slice ended", extra={"ending": type(ending).__name__})

    def _wait_out(self, why: Notice, backoff: float, quiet: float) -> None:
        outages = self._lease.outages()
        wait = max(quiet, 8 * backoff * 2**outages)
        if outages < MOST_OUTAGES and wait <= _LONGEST_RETRY_AFTER:
            self._lease.hand_back(wait, outage=why)
            log.warning("The job waits for its endpoint", extra={"code": why.code, "seconds": wait})
            return
        too_long = wait > _LONGEST_RETRY_AFTER
        outlook = f"It asks for a wait of {wait:.0f} s." if too_long else "Waiting did not help."
        message = f"{why.message} {outlook} Resume the job once it is fixed."
        self._lease.end("paused", why.replace(message=message))
