"""Takes in a request's body without holding up others, and runs routes on the tenant's threads."""

import inspect
import io
import tempfile
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from functools import wraps
from typing import IO, Any, BinaryIO, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute

from app.api.tenants import current, in_thread
from app.datasets.files.bodies import parse_file, parse_json, parse_small_file
from app.datasets.files.bounded import parse_in_child
from app.datasets.files.read import is_packed
from app.rows import Packed
from casebook.schemas import limits
from casebook.schemas.spec import ROW_SOURCES

T = TypeVar("T")

ROW_LISTS = {"/v1/datasets": ("rows",), "/v1/jobs": ROW_SOURCES, "/v1/jobs/estimate": ROW_SOURCES}
"""The routes that take a dataset, and the fields that may hold it."""
_SMALL_BYTES = 16_384
_LARGE_BYTES = 2 * limits.MB


class CheckedRequest(Request):
    """A request whose body is parsed within the limits. A large body waits on disk."""

    def __init__(self, request: Request, cleanup: AsyncExitStack) -> None:
        super().__init__(request.scope, request.receive)
        self.rows: dict[str, Packed] = {}
        """The body's lists of rows. In what `json` gives, they are empty."""
        self._cleanup = cleanup
        self._file: IO[bytes] | None = None

    async def body(self) -> bytes:
        """Stores the body. It gives only the first byte, by which FastAPI sees there is one."""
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
        size = _size_of(self._file)
        if size < _SMALL_BYTES:
            document, self.rows = parse_json(self._file, *row_lists)
        elif size > _LARGE_BYTES and row_lists:
            document, self.rows = await self._in_child(parse_json, self._file, *row_lists)
        else:
            document, self.rows = await in_thread(parse_json, self._file, *row_lists)
        return document

    async def file_rows(
        self, file: BinaryIO, filename: str, encoding: str | None, longest: int
    ) -> tuple[Packed, str | None]:
        """Also gives the encoding in which a text file was read."""
        is_small = not is_packed(file) and _size_of(file) <= _LARGE_BYTES
        how = filename, encoding, longest
        if is_small and (parsed := await in_thread(parse_small_file, file, *how)):
            return parsed
        return await self._in_child(parse_file, file, *how)

    async def _in_child(self, parse: Callable[..., T], file: IO[bytes], *arguments: object) -> T:
        """Parses the file in a child process.

        The turn lasts as long as the request holds the rows. In this process, parsing would hold
        the interpreter for seconds, and keep its memory.
        """
        await self._cleanup.enter_async_context(current.get().large_upload())
        return await in_thread(parse_in_child, parse, file, *arguments)


def _size_of(file: IO[bytes]) -> int:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return size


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
