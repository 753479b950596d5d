"""A chat reply, whole or streamed, in the shapes of OpenAI's Responses API."""

import json
import time
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from itertools import count
from typing import Any

from app.models.events import data_of
from app.models.language_model import CallFailed, Fault
from app.serving.chat_replies import as_events
from app.serving.responses import ResponsesRequest
from casebook.prompting.conversation import content_text
from casebook.prompting.dialect import Body

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


async def as_response(
    request: ResponsesRequest, pieces: AsyncGenerator[str]
) -> AsyncGenerator[str]:
    """Turns a chat reply, in `pieces`, into a response.

    Nothing is sent before its first piece, so a failure has a status.
    """
    reply = _Response(request)
    async with aclosing(pieces):
        first = await anext(pieces, "")
        if not request.stream:
            reply.read(as_events(json.loads(first, strict=False), with_usage=True))
            yield json.dumps(reply.ended())
            return
        yield reply.opening() + reply.read(first)
        try:
            async for piece in pieces:
                yield reply.read(piece)
            if not reply.has_ended:
                raise CallFailed(Fault.UNAVAILABLE, "The endpoint's reply broke off.", billed=True)
        except CallFailed as failure:
            yield reply.failing(failure)
            raise
        yield reply.closing()


class _Response:
    """Built up from a chat stream. Its methods give the events that tell of each step."""

    def __init__(self, request: ResponsesRequest) -> None:
        self.has_ended = False
        self._numbers = count()
        self._message_id = _new_id("msg")
        self._text: list[str] = []
        self._calls: dict[Any, Body] = {}
        self._finish_reason: object = None
        self._body: Body = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "output": [],
            "usage": None,
            "error": None,
            "incomplete_details": None,
            "store": False,
            "tools": request.tools or [],
            "tool_choice": request.tool_choice or "auto",
            "parallel_tool_calls": request.parallel_tool_calls is not False,
            **request.model_dump(
                include={
                    "model",
                    "instructions",
                    "temperature",
                    "top_p",
                    "max_output_tokens",
                    "metadata",
                    "text",
                    "reasoning",
                }
            ),
        }

    def opening(self) -> str:
        return "".join(
            self._event(name, response=self._body) for name in ("created", "in_progress")
        )

    def read(self, events: str) -> str:
        told: list[str] = []
        for event in events.split("\n\n"):
            data = data_of(event.encode(errors="replace")).strip()
            self.has_ended |= data == b"[DONE]"
            # Servers also send comments, and chunks of shapes of their own.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                told += self._read_chunk(json.loads(data, strict=False))
        return "".join(told)

    def ended(self) -> Body:
        reason = _INCOMPLETE.get(str(self._finish_reason))
        status = "incomplete" if reason else "completed"
        part = {
            "type": "output_text",
            "text": "".join(self._text),
            "annotations": [],
            "logprobs": [],
        }
        message = [self._message(status, [part])] if self._text else []
        return self._body | {
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": message + [call | {"status": status} for call in self._calls.values()],
        }

    def closing(self) -> str:
        ended = self.ended()
        told = [each for at, item in enumerate(ended["output"]) for each in self._closed(at, item)]
        return "".join([*told, self._event(ended["status"], response=ended)])

    def failing(self, failure: CallFailed) -> str:
        error = {"code": "server_error", "message": failure.message}
        return self._event("failed", response=self.ended() | {"status": "failed", "error": error})

    def _read_chunk(self, chunk: Body) -> Iterator[str]:
        self._body["model"] = chunk.get("model") or self._body["model"]
        if usage := chunk.get("usage"):
            self._body["usage"] = _usage(usage)
        choice = chunk["choices"][0]
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        self.has_ended |= bool(self._finish_reason)
        delta = choice["delta"]
        if text := content_text(delta.get("content") or delta.get("refusal")):
            yield from self._add_text(text)
        for part in delta.get("tool_calls") or ():
            blank = {"type": "function_call", "id": _new_id("fc"), "name": "", "arguments": ""}
            call = self._calls.setdefault(part.get("index"), blank | {"call_id": part.get("id")})
            for name in ("name", "arguments"):
                call[name] += part["function"].get(name) or ""

    def _add_text(self, text: str) -> Iterator[str]:
        place = {"item_id": self._message_id, "output_index": 0, "content_index": 0}
        if not self._text:
            yield self._event(
                "output_item.added", output_index=0, item=self._message("in_progress", [])
            )
            part = {"type": "output_text", "text": "", "annotations": []}
            yield self._event("content_part.added", part=part, **place)
        self._text.append(text)
        yield self._event("output_text.delta", delta=text, logprobs=[], **place)

    def _closed(self, index: int, item: Body) -> Iterator[str]:
        place = {"item_id": item["id"], "output_index": index}
        if item["type"] == "message":
            [part], place["content_index"] = item["content"], 0
            yield self._event("output_text.done", text=part["text"], logprobs=[], **place)
            yield self._event("content_part.done", part=part, **place)
        else:
            arguments, blank = item["arguments"], {"arguments": "", "status": "in_progress"}
            yield self._event("output_item.added", output_index=index, item=item | blank)
            yield self._event("function_call_arguments.delta", delta=arguments, **place)
            yield self._event(
                "function_call_arguments.done", arguments=arguments, name=item["name"], **place
            )
        yield self._event("output_item.done", output_index=index, item=item)

    def _message(self, status: str, content: list[Body]) -> Body:
        named = {"type": "message", "id": self._message_id, "role": "assistant"}
        return {**named, "status": status, "content": content}

    def _event(self, name: str, /, **fields: object) -> str:
        data = {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}
        return f"event: response.{name}\ndata: {json.dumps(data)}\n\n"


def _usage(chat: Body) -> Body:
    def detail(group: str, *names: str) -> Body:
        return {name: (chat.get(group) or {}).get(name) or 0 for name in names}

    read, written = chat.get("prompt_tokens") or 0, chat.get("completion_tokens") or 0
    return {
        "input_tokens": read,
        "input_tokens_details": detail(
            "prompt_tokens_details", "cached_tokens", "cache_write_tokens"
        ),
        "output_tokens": written,
        "output_tokens_details": detail("completion_tokens_details", "reasoning_tokens"),
        "total_tokens": chat.get("total_tokens") or read + written,
    }


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
