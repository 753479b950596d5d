"""Reads a reply of OpenAI's Responses API, whole or streamed, as a chat reply."""

import json
from collections.abc import Iterator
from typing import Any

from casebook.prompting.apis import Body

_INCOMPLETE = {"max_output_tokens": "length", "content_filter": "content_filter"}


def as_chat_reply(document: Any) -> Any:
    """Turns a response into a chat reply. Anything else, such as an error, stays as it is."""
    if not isinstance(document, dict) or not isinstance(document.get("output"), list):
        return document
    said = _items(document, "message")
    # Some models say what they are about to do before they answer.
    said = [item for item in said if item.get("phase") != "commentary"] or said
    calls = list(map(_call, _items(document, "function_call")))
    message = {"role": "assistant", "content": _texts(said, "text") or None}
    if refusal := _texts(said, "refusal"):
        message["refusal"] = refusal
    if thinking := _texts(_items(document, "reasoning"), "text"):
        message["reasoning_content"] = thinking
    choice = {
        "index": 0,
        "message": message | ({"tool_calls": calls} if calls else {}),
        "finish_reason": _finish_reason(document),
    }
    return _heading(document, "chat.completion") | {"choices": [choice], "usage": _usage(document)}


class ChatChunks:
    """Turns the events of one stream into those of a chat stream."""

    def __init__(self, with_usage: bool) -> None:
        self._with_usage = with_usage
        self._heading = _heading({}, "chat.completion.chunk")
        self._calls = 0

    def of(self, event: Any) -> Iterator[bytes]:
        """Turns one event into chat chunks. An error comes out in chat's shape too."""
        match event:
            case {"type": "response.created", "response": dict(response)}:
                self._heading = _heading(response, "chat.completion.chunk")
                yield self._chunk({"role": "assistant", "content": ""})
            case {"type": "response.output_text.delta", "delta": text}:
                yield self._chunk({"content": text})
            case {"type": "response.refusal.delta", "delta": text}:
                yield self._chunk({"refusal": text})
            case {"type": "response.output_item.done", "item": {"type": "function_call"} as item}:
                yield self._chunk({"tool_calls": [_call(item) | {"index": self._calls}]})
                self._calls += 1
            case {"type": "response.completed" | "response.incomplete", "response": dict(response)}:
                yield self._chunk({}, _finish_reason(response))
                if self._with_usage:
                    yield _event(self._heading | {"choices": [], "usage": _usage(response)})
                yield b"data: [DONE]\n\n"
            case {"response": {"error": error}} | {"error": error} if error:
                yield _event({"error": error})
            case {"type": "error" | "response.failed"}:
                yield _event({"error": event})

    def _chunk(self, delta: Body, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _event(self._heading | {"choices": [choice]})


def _event(data: Body) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()


def _heading(response: Body, kind: str) -> Body:
    named = {name: response.get(name) for name in ("id", "model")}
    return named | {"object": kind, "created": response.get("created_at")}


def _items(response: Body, kind: str) -> list[Body]:
    return [item for item in _objects(response.get("output")) if item.get("type") == kind]


def _texts(items: list[Body], name: str) -> str:
    parts = (part for item in items for part in _objects(item.get("content")))
    return "".join(text for part in parts if isinstance(text := part.get(name), str))


def _call(item: Body) -> Body:
    function = {name: item.get(name) for name in ("name", "arguments")}
    return {"id": item.get("call_id"), "type": "function", "function": function}


def _finish_reason(response: Body) -> str:
    match response:
        case {"status": "incomplete", "incomplete_details": {"reason": str(reason)}}:
            return _INCOMPLETE.get(reason, "error")
        case {"status": "incomplete"}:
            return "length"
        case {"status": str(status)} if status != "completed":
            return "error"
    return "tool_calls" if _items(response, "function_call") else "stop"


def _usage(response: Body) -> Body | None:
    if not isinstance(usage := response.get("usage"), dict):
        return None
    return {
        name.replace("input_", "prompt_").replace("output_", "completion_"): value
        for name, value in usage.items()
    }


def _objects(value: object) -> list[Body]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
