"""The one error handler: every failure leaves as {"error": {"code", "message", "param"}}.

A browser gets the same as a page.
"""

import errno
import logging
from collections.abc import Mapping
from http import HTTPStatus
from http.client import responses
from math import ceil
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.api.pages.html import page
from app.models.language_model import CallFailed, Fault
from app.store.database import DISK_FULL
from casebook import errors
from casebook.schemas.recipe import OwnPrompt
from casebook.schemas.requests import REQUEST_TYPES
from casebook.schemas.values import Value

log = logging.getLogger(__name__)

# An endpoint's 401 or 404 is not passed on, since it would read as ours.
_UPSTREAM_STATUS = {
    Fault.RATE_LIMITED: 429,
    Fault.OVERFLOW: 400,
    Fault.FILTERED: 400,
    Fault.MALFORMED: 400,
}
_HEADERS = {
    401: {"WWW-Authenticate": 'Basic realm="Casebook"'},
    429: {"Retry-After": "2"},
    503: {"Retry-After": "2"},
}


class Problem(Value):
    code: str
    message: str
    """The cause and the fix."""
    param: str | None
    """The field at fault."""
    type: str
    """The broad kind of error, for OpenAI's clients."""


class ErrorReply(Value):
    error: Problem


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorReply, "description": "Refused"},
    "5XX": {"model": ErrorReply, "description": "The database or a model is unavailable"},
}


def error_response(error: Exception) -> JSONResponse:
    match error:
        case errors.CasebookError():
            return _reply(errors.STATUS[type(error)], error.code, error.message, error.param)
        case OSError(errno=errno.ENOSPC):
            return _reply(503, DISK_FULL.code, DISK_FULL.message, None)
        case HTTPException(__cause__=errors.CasebookError() | OSError(errno=errno.ENOSPC) as cause):
            # FastAPI wraps whatever is raised while it reads a body.
            return error_response(cause)
        case HTTPException(__cause__=EOFError() | MemoryError()):
            log.error("A body could not be parsed", exc_info=error)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            message = f"{error.detail.rstrip('.')}. /docs describes every route."
            return _reply(error.status_code, code, message, None, error.headers)
        case RequestValidationError():
            return _invalid(error)
        case ClientDisconnect():
            # Nobody reads it. The status, nginx's for this, is for the log and the metrics.
            return _reply(499, "client_disconnected", "The caller left before the reply.", None)
        case CallFailed():
            wait = {"Retry-After": str(ceil(error.retry_after))} if error.retry_after else None
            status = _UPSTREAM_STATUS.get(error.fault, 400 if error.status in (400, 422) else 502)
            return _reply(status, error.fault, error.message, None, wait)
    message = "Casebook failed. Its log has the cause, under this reply's X-Request-Id."
    return _reply(500, "internal_error", message, None)


def response_for(request: Request, error: Exception) -> Response:
    reply = error_response(error)
    if request.method != "GET" or not request.headers.get("accept", "").startswith("text/html"):
        return reply
    message = ErrorReply.model_validate_json(bytes(reply.body)).error.message
    heading = responses.get(reply.status_code, "Error").capitalize()
    shown = page("error.html", heading=heading, message=message)
    shown.status_code = reply.status_code
    shown.headers.update({k: v for k, v in reply.headers.items() if not k.startswith("content-")})
    return shown


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return response_for(request, error)

    for kind in (
        errors.CasebookError,
        HTTPException,
        RequestValidationError,
        CallFailed,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, handle)


def _reply(
    status: int,
    code: str,
    message: str,
    param: str | None,
    headers: Mapping[str, str] | None = None,
) -> JSONResponse:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    problem = Problem(code=code, message=message, param=param, type=kind)
    return JSONResponse(
        ErrorReply(error=problem).model_dump(), status, headers or _HEADERS.get(status)
    )


def _invalid(error: RequestValidationError) -> JSONResponse:
    """Answers with the place and the rule. FastAPI's own reply would echo the body and its keys."""
    # Each branch of a union reports. The one whose type was right says the most.
    fault = min(
        error.errors(), key=lambda each: (each["type"].endswith("_type"), -len(each["loc"]))
    )
    place = [str(part) for part in fault["loc"][1:] if not _is_union_branch(part)]
    param = ".".join(place) or None
    named = f"`{param}`" if param else "The body"
    if fault["type"] == "missing":
        return _reply(422, "missing_field", f"{named} is missing.", param)
    if fault["type"] == "extra_forbidden":
        message = f"{named} is not a known field. Check its spelling against /docs."
        return _reply(422, "unknown_field", message, param)
    if param is None:
        message = "The body must be a JSON object, sent with Content-Type: application/json."
        return _reply(422, "invalid_body", message, None)
    return _reply(422, "invalid_field", f"{named}: {fault['msg']}.", param)


def _is_union_branch(part: int | str) -> bool:
    is_model = part == OwnPrompt.__name__ or part in [each.__name__ for each in REQUEST_TYPES]
    return is_model or (
        isinstance(part, str) and (part.startswith("constrained-") or part.endswith("]"))
    )
