"""Keep-alive connections to one server, and bounded reading of what it sends."""

import functools
import logging
import os
import ssl
import sys
import zlib
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import httpx

from app.models.language_model import CallFailed, Fault
from casebook.schemas import limits

# Its debug lines hold response headers, in which a server may echo a key.
logging.getLogger("httpcore").setLevel(logging.INFO)

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


@functools.cache
def _ssl_context() -> ssl.SSLContext:
    """Makes the TLS context that all connections share.

    Loading the certificates is nearly all that a new client costs, so it is done once.
    """
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return httpx.create_ssl_context(trust_env=True)
    if sys.platform == "darwin":
        # Only it reads the keychain. On Linux it would load the store again for each connection.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context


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
        try:
            return httpx.AsyncHTTPTransport(_ssl_context(), trust_env=False, proxy=self._proxy)
        except OSError:
            message = "SSL_CERT_FILE cannot be read. It must name a file of PEM certificates."
        except ImportError:
            message = "The proxy is a SOCKS one, which needs `pip install socksio`."
        except (ValueError, httpx.InvalidURL):
            # The error quotes the URL, which may hold a password.
            message = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be like http://HOST:PORT."
        raise CallFailed(Fault.SETTINGS, message, billed=False)

    async def aclose(self) -> None:
        """Closes the idle connections.

        Calls still in flight close their own connections as they end.
        """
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
