"""Reads JSON bodies off the event loop, and refuses what could not be stored."""

import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from app.datasets.values import check_value, too_deep
from casebook._domain.errors import CasebookError, Invalid

_ROW_LISTS = ("rows", "dataset", "validation", "holdout", "inputs")
"""These are checked row by row where they are used, so that a message can name the row."""
_SMALL_BODY = 16_384


class CheckedRequest(Request):
    async def json(self) -> Any:
        body = await self.body()
        return _parse(body) if len(body) < _SMALL_BODY else await run_in_threadpool(_parse, body)


class CheckedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_checked(request: Request) -> Response:
            return await handle(CheckedRequest(request.scope, request.receive))

        return handle_checked


def _parse(body: bytes) -> Any:
    try:
        document = json.loads(body)
    except ValueError as error:
        raise Invalid("invalid_json", f"The body is not valid JSON: {error}.") from error
    except RecursionError as error:
        raise too_deep("The body") from error
    for name, value in document.items() if isinstance(document, dict) else ():
        check_value(name, "A field name in the body")
        try:
            if not (name in _ROW_LISTS and isinstance(value, list)):
                check_value(value, f"`{name}`")
        except CasebookError as error:
            error.param = name
            raise
    return document
