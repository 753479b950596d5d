"""Replies in OpenAI's shapes, for answers that do not come in them, and our own headers."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from app.models.language_model import Reply
from casebook.prompting.dialect import Body
from casebook.schemas.replies import Source

_ONLY_FOR_CHAT = {
    "tools": [],
    "functions": [],
    "n": 1,
    "logprobs": False,
    "response_format": {"type": "text"},
}
"""Fields that change a reply's shape, each with the value that does not."""
_MOST_UNUSED, _LONGEST_NAME = 20, 100


def shaping_fields(options: Body) -> list[str]:
    """The caller's parameters that ask for more than one plain text, as only a chat model gives."""
    return [name for name, plain in _ONLY_FOR_CHAT.items() if options.get(name, plain) != plain]


def unused_options(options: Body, used: Sequence[str] = ()) -> list[str]:
    """The parameters that have no effect where the request itself is not passed on."""
    heeded = {"stream", "stream_options", *_ONLY_FOR_CHAT, *used}
    return [name for name in options if name not in heeded]


def reply_headers(
    job_id: str, rows: Sequence[int], source: Source, unused: Sequence[str]
) -> dict[str, str]:
    headers = {
        "X-Casebook-Job": job_id,
        "X-Casebook-Rows": ",".join(map(str, rows)),
        "X-Casebook-Source": source,
    }
    names = [quote(name, errors="replace")[:_LONGEST_NAME] for name in unused[:_MOST_UNUSED]]
    return headers | ({"X-Casebook-Unused": ",".join(names)} if names else {})


def stopped_at(reply: Reply, stop: str | list[str] | None) -> Reply:
    for mark in [stop] if isinstance(stop, str) else stop or ():
        if mark and mark in reply.text:
            reply = replace(reply, text=reply.text.partition(mark)[0], cut_off=False)
    return reply


def as_completion(reply: Reply, model: str) -> Body:
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": reply.text},
        "finish_reason": "length" if reply.cut_off else "stop",
    }
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [choice],
        "usage": {
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.completion_tokens,
            "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        },
    }


def as_events(completion: Body, with_usage: bool) -> str:
    """A whole reply as a stream: its message, its ending, and its usage if asked for."""
    shared = {name: completion.get(name) for name in ("id", "created", "model")}
    choices = list(enumerate(filter(lambda c: isinstance(c, dict), completion["choices"])))
    openings = [
        {"index": n, "delta": _as_delta(c.get("message")), "finish_reason": None}
        for n, c in choices
    ]
    endings = [
        {"index": n, "delta": {}, "finish_reason": c.get("finish_reason")} for n, c in choices
    ]
    chunks: list[Body] = [{"choices": openings}, {"choices": endings}]
    if with_usage:
        chunks.append({"choices": [], "usage": completion.get("usage")})
    data = [json.dumps(shared | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return "".join(f"data: {each}\n\n" for each in [*data, "[DONE]"])


def _as_delta(message: object) -> object:
    """In a stream, each tool call needs its index."""
    if not isinstance(message, dict) or not isinstance(calls := message.get("tool_calls"), list):
        return message
    indexed = [call | {"index": n} for n, call in enumerate(calls) if isinstance(call, dict)]
    return message | {"tool_calls": indexed}
