"""Bounded reading of a stream of server-sent events."""

import re
from collections.abc import AsyncIterator

import httpx

from app.models.language_model import CallFailed, Fault
from casebook.schemas import limits

_AFTER_BLANK_LINE = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_DATA = re.compile(rb"^data:(.*)", re.MULTILINE)


async def read_events(response: httpx.Response) -> AsyncIterator[bytes]:
    """Yield each event byte for byte, so that comments and unknown fields can be relayed.

    httpx's line reader has no bound, and also splits at U+2028.
    """
    unfinished = b""
    async for piece in response.aiter_bytes():
        *events, unfinished = _AFTER_BLANK_LINE.split(unfinished + piece)
        for event in events:
            yield event
        if len(unfinished) > limits.REPLY_BYTES:
            message = f"One event of the stream is over {limits.REPLY_BYTES // limits.MB} MB."
            raise CallFailed(Fault.OVERSIZED, message, billed=True)
    if unfinished:
        yield unfinished


def data_of(event: bytes) -> bytes:
    return b"\n".join(_DATA.findall(event))
