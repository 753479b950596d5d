"""The middleware that every request passes: id, key, quota and size limit first, log line last.

FastAPI reads a whole body before it runs any dependency, so none of this could be one.
"""

import asyncio
import logging
import re
import time
import uuid
from contextlib import nullcontext
from weakref import WeakValueDictionary

from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs
from app.api.access import authenticate
from app.api.bodies import ROW_LISTS
from app.api.errors import response_for
from app.api.metrics import Metrics
from app.api.tenants import Tenant
from app.store.context import Context
from casebook.errors import CasebookError, Invalid, TooLarge
from casebook.schemas import limits

log = logging.getLogger(__name__)

OPEN_PATHS = ("/healthz", "/readyz")
_CHECKS_FOR_A_KEY = 4
"""At once, so that one caller's burst does not queue ahead of the others."""
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_JOB_ID = re.compile(r"\bjob_[0-9a-f]+")


class Gate:
    def __init__(
        self, app: ASGIApp, context: Context, metrics: Metrics, loopback_bind: bool
    ) -> None:
        self._app = app
        self._db = context.db
        self._settings = context.settings
        self._tenants: dict[str, Tenant] = {}
        self._uploading = asyncio.Lock()
        self._checking: WeakValueDictionary[str | None, asyncio.Semaphore] = WeakValueDictionary()
        self._metrics = metrics
        self._loopback_bind = loopback_bind

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, started, status = Headers(scope=scope), time.perf_counter(), 0
        given = _REQUEST_ID.fullmatch(headers.get("x-request-id", ""))
        request_id = given[0] if given else uuid.uuid4().hex
        logs.request_id.set(request_id)
        logs.job_id.set(job[0] if (job := _JOB_ID.search(scope["path"])) else None)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(
                    {"X-Request-Id": request_id, "X-Content-Type-Options": "nosniff"}
                )
            await send(message)

        try:
            await self._admit(scope, headers)
            access = scope["state"].get("access")
            with self._tenant(access.tenant).request() if access else nullcontext():
                await self._app(scope, _limited(scope, headers, receive), send_marked)
        except Exception as error:
            if not isinstance(error, CasebookError):
                log.exception("A request failed")
            if not status:
                await response_for(Request(scope), error)(scope, receive, send_marked)
        self._record(scope, status, time.perf_counter() - started)

    async def _admit(self, scope: Scope, headers: Headers) -> None:
        if scope["path"] not in OPEN_PATHS:
            key = headers.get("authorization")
            async with self._checking.setdefault(key, asyncio.Semaphore(_CHECKS_FOR_A_KEY)):
                scope["state"]["access"] = await run_in_threadpool(
                    authenticate, self._db, headers, scope["method"], self._loopback_bind
                )
        if "\x00" in scope["path"] or b"%00" in scope["query_string"]:
            raise Invalid("invalid_text", "The URL holds a NUL character. Remove it.")

    def _tenant(self, name: str) -> Tenant:
        if name not in self._tenants:
            self._tenants[name] = Tenant(
                self._settings.quota_of(name).open_requests, self._uploading
            )
        return self._tenants[name]

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        self._metrics.observe(scope, status, seconds)
        shown = {"method": scope["method"], "path": scope["path"], "status": status}
        if access := scope["state"].get("access"):
            shown["tenant"] = access.tenant
        level = logging.DEBUG if scope["path"] in OPEN_PATHS else logging.INFO
        log.log(level, "Request", extra=shown | {"ms": round(1000 * seconds, 1)})


def _limited(scope: Scope, headers: Headers, receive: Receive) -> Receive:
    """Refuse a declared length at once, and an undeclared one as soon as it is passed."""
    most = limits.DATASET_BYTES if scope["path"] in ROW_LISTS else limits.REQUEST_BYTES
    # A file at the limit comes in a multipart envelope.
    allowed, seen = most + limits.MB // 16, 0
    too_large = TooLarge(
        "body_too_large", f"The body is larger than the limit of {most // limits.MB} MB. Send less."
    )
    if int(headers.get("content-length", 0)) > allowed:
        raise too_large

    async def receive_counted() -> Message:
        nonlocal seen
        message = await receive()
        seen += len(message.get("body", b""))
        if seen > allowed:
            raise too_large
        return message

    return receive_counted
