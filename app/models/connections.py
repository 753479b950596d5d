"""Keep-alive connections to one server, and bounded reading of what it sends."""

import functools
import logging
import ssl
import zlib
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import httpx

from app.domain import limits
from app.models.language_model import CallFailed, Fault

# Its debug lines hold response headers, in which a server may echo a key.
logging.getLogger("httpcore").setLevel(logging.INFO)

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


@functools.cache
def _ssl_context() -> ssl.SSLContext:
    """Loading the certificates is nearly all that a new client costs. `SSL_CERT_FILE` applies."""
    return httpx.create_ssl_context(trust_env=True)


class Connections:
    """One transport for each call in flight, reused afterwards.

    httpx's own pool rescans all its connections at every request, which at hundreds of calls
    costs more than the calls do. A bare transport also follows no redirect, keeps no cookie
    and logs no URL.
    """

    def __init__(self, proxy: str | None) -> None:
        self._proxy = proxy
        self._idle: list[httpx.AsyncHTTPTransport] = []
        self._closed = False

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        transport = self._idle.pop() if self._idle else self._new_transport()
        try:
            async with aclosing(await transport.handle_async_request(request)) as response:
                response.request = request
                yield response
        finally:
            if self._closed:
                await transport.aclose()
            else:
                self._idle.append(transport)

    def _new_transport(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(verify=_ssl_context(), trust_env=False, proxy=self._proxy)

    async def aclose(self) -> None:
        """Calls still in flight close their own connections as they end."""
        self._closed = True
        while self._idle:
            await self._idle.pop().aclose()


async def read_body(response: httpx.Response) -> bytes:
    """The body, never held or unpacked past the limit. An error's is cut there instead."""
    content = bytearray()
    async for chunk in response.aiter_raw():
        content += chunk
        if len(content) > limits.REPLY_BYTES:
            break
    # We ask for no compression, but gateways add it. httpx would unpack without a bound.
    packed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    if packed and len(content) <= limits.REPLY_BYTES:
        content[:] = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(content, limits.REPLY_BYTES + 1)
    if len(content) > limits.REPLY_BYTES and response.is_success:
        message = (
            f"The reply is over {limits.REPLY_BYTES // limits.MB} MB. "
            "Set a lower `llm.max_output_tokens`."
        )
        raise CallFailed(Fault.OVERSIZED, message, billed=True)
    return bytes(content[: limits.REPLY_BYTES])
