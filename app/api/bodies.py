"""Takes in a request's body without holding up others, and runs routes on the tenant's threads."""

import inspect
import io
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from functools import wraps
from typing import IO, Any, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute

from app.api.tenants import current, in_thread
from app.datasets.files import bodies
from app.rows import Packed
from casebook._transport import ROW_SOURCES
from casebook.errors import CasebookError
from casebook.schemas import limits

T = TypeVar("T")

ROW_LISTS = {"/v1/datasets": ("rows",), "/v1/jobs": ROW_SOURCES, "/v1/jobs/estimate": ROW_SOURCES}
"""The routes that take a dataset, and the fields that may hold it."""
_SMALL_BYTES = 16_384
_LARGE_BYTES = 2 * limits.MB


class CheckedRequest(Request):
    """A large body waits on disk."""

    def __init__(self, request: Request, cleanup: AsyncExitStack) -> None:
        super().__init__(request.scope, request.receive)
        self.rows: dict[str, Packed] = {}
        """The body's lists of rows. In what `json` gives, they are empty."""
        self._cleanup = cleanup
        self._file: IO[bytes] | None = None

    async def body(self) -> bytes:
        """Only its first byte, by which FastAPI tells that there is one."""
        if self._file is None:
            spooled = tempfile.SpooledTemporaryFile(_LARGE_BYTES)  # noqa: SIM115
            self._file = self._cleanup.enter_context(spooled)
            async for piece in self.stream():
                self._file.write(piece)
        self._file.seek(0)
        return self._file.read(1)

    async def json(self) -> Any:
        await self.body()
        assert self._file
        row_lists = ROW_LISTS.get(self.scope["path"], ())
        document, self.rows = await self.parsed(bodies.parse_json, self._file, *row_lists)
        return document

    async def parsed(self, parse: Callable[..., T], file: IO[bytes], *arguments: str) -> T:
        """A large dataset waits for its turn, and keeps that until its request ends."""
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        if size > _LARGE_BYTES and self.scope["path"] in ROW_LISTS:
            await self._cleanup.enter_async_context(current.get().large_upload())
            return await in_thread(_in_child, parse, file, arguments)
        if size < _SMALL_BYTES and parse is bodies.parse_json:
            return parse(file, *arguments)
        return await in_thread(parse, file, *arguments)


def _in_child(parse: Callable[..., T], file: IO[bytes], arguments: tuple[str, ...]) -> T:
    """Here, parsing would hold the interpreter for seconds, and its memory would stay with us."""
    command = [sys.executable, "-P", "-m", bodies.__name__, parse.__name__, json.dumps(arguments)]
    # The child shares the position of the file itself, which a buffered seek may not have moved.
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    with subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE) as child:
        assert child.stdout
        outcome: T = pickle.load(child.stdout)
    if isinstance(outcome, CasebookError):
        raise outcome
    return outcome


class CheckedRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        async def threaded(**arguments: Any) -> Any:
            return await in_thread(endpoint, **arguments)

        super().__init__(
            path, endpoint if inspect.iscoroutinefunction(endpoint) else threaded, **options
        )

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_checked(request: Request) -> Response:
            async with AsyncExitStack() as cleanup:
                return await handle(CheckedRequest(request, cleanup))

        return handle_checked
