"""Sends the webhook messages that are due. It has a thread of its own, and no job waits for it."""

import asyncio
import json
import logging
import threading
from collections import Counter
from datetime import UTC, datetime

from app.models.language_model import CallFailed, Fault
from app.models.webhook import TIMEOUT, post_message
from app.store import deliveries, jobs
from app.store.context import Context
from app.store.deliveries import Delivery
from casebook.errors import CasebookError
from casebook.schemas.job import Job
from casebook.schemas.values import Notice

log = logging.getLogger(__name__)

ATTEMPTS = 12
"""The waits between them treble. By default they add up to two days."""
_AT_ONCE = 8
"""For each tenant, so that one's silent receivers do not delay another's messages."""


class WebhookSender:
    """Sends webhooks while it is entered. On leaving, it makes one attempt at whatever is due."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._sending: dict[asyncio.Task[None], str] = {}

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join()

    async def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = await asyncio.to_thread(
                self._stopping.wait, self._context.settings.sweep_seconds
            )
            try:
                await self._start_due()
            except CasebookError as error:
                log.warning("Webhooks cannot be sent now. %s", error.message)
        await asyncio.gather(*self._sending)

    async def _start_due(self) -> None:
        db, lease = self._context.db, TIMEOUT + self._context.settings.lease_seconds
        while True:
            busy = [name for name, n in Counter(self._sending.values()).items() if n >= _AT_ONCE]
            delivery = await asyncio.to_thread(deliveries.claim, db, lease, busy)
            if delivery is None:
                return
            task = asyncio.create_task(self._send(delivery))
            self._sending[task] = delivery.tenant
            task.add_done_callback(self._sending.pop)

    async def _send(self, delivery: Delivery) -> None:
        """Posts one message, and stores the outcome.

        If this fails halfway, the claim runs out and the message is sent again.
        """
        db, named = self._context.db, {"job": delivery.job_id, "attempt": delivery.attempts}
        try:
            failure = await self._attempt(delivery)
            if failure is None:
                await asyncio.to_thread(deliveries.remove, db, delivery)
                return
            log.warning("The webhook %s", failure.message, extra=named)
            if failure.fault is Fault.UNAVAILABLE and delivery.attempts < ATTEMPTS:
                wait = 4 * self._context.settings.backoff_seconds * 3 ** (delivery.attempts - 1)
                await asyncio.to_thread(deliveries.postpone, db, delivery, wait)
                return
            message = f"The webhook {failure.message}, so job.{delivery.status} was given up."
            why = Notice(code="webhook_failed", message=message)
            await asyncio.to_thread(deliveries.remove, db, delivery, why)
        except Exception:
            log.exception("A webhook could not be sent", extra=named)

    async def _attempt(self, delivery: Delivery) -> CallFailed | None:
        db = self._context.db
        job = await asyncio.to_thread(jobs.get, db, delivery.tenant, delivery.job_id)
        sealed = (await asyncio.to_thread(jobs.inputs, db, job.id)).secrets
        webhook = self._context.vault.unseal(job.spec, sealed, new_keys=True).webhook
        if not (webhook and webhook.secret):
            return CallFailed(
                Fault.UNAVAILABLE, "has a secret that cannot be decrypted", billed=False
            )
        try:
            await post_message(webhook, delivery.id, _body(delivery, job))
        except CallFailed as failure:
            return failure
        return None


def _body(delivery: Delivery, job: Job) -> str:
    """The message's JSON, which is the same on every attempt, whatever becomes of the job."""
    advice = job.advice if delivery.status == "succeeded" else None
    data = {
        "id": job.id,
        "name": job.name,
        "status": delivery.status,
        "error": delivery.error,
        "advice": advice and advice.model_dump(),
    }
    at = datetime.fromtimestamp(delivery.at, UTC).isoformat()
    return json.dumps({"type": f"job.{delivery.status}", "timestamp": at, "data": data})
