"""Replies in OpenAI's shapes, for models that do not send them themselves."""

import json
import time
import uuid
from dataclasses import replace

from app.models.language_model import Reply
from casebook.prompting.dialect import Body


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
