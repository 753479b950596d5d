"""An OpenAI-compatible server on loopback, whose every answer a test decides.

with MockLlm(lambda request: "billing") as llm:
    ...  # call llm.url, then read llm.requests and llm.peak
    llm.behaviour = lambda request: error(429, "Slow down", headers={"Retry-After": "1"})
"""

import contextlib
import json
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from casebook.schemas.prompt import estimate_tokens


@dataclass(frozen=True)
class Request:
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    """With lower-case names."""
    body: dict[str, Any]
    time: float
    """Of arrival, on `time.monotonic`."""
    client_port: int
    """Equal for requests that shared a connection."""

    @property
    def turns(self) -> list[str]:
        """Each message's content, or the one prompt of a base model."""
        if "prompt" in self.body:
            return [self.body["prompt"]]
        return [str(message.get("content")) for message in self.body.get("messages", [])]

    @property
    def text(self) -> str:
        return "\n".join(self.turns)


@dataclass(frozen=True)
class Response:
    text: str | None = ""
    """The model's answer, sent in the shape that the request asked for, unless `body` is set."""
    calls: tuple[tuple[str, Any], ...] = ()
    """Tool calls beside `text`, each a name and its arguments. Not for a stream."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None
    """Bytes or a string as they are, anything else as JSON."""
    chunks: list[bytes] | None = None
    """A body of undeclared length, sent piece by piece."""
    finish_reason: str = "stop"
    delay: float = 0
    chunk_delay: float = 0
    hang: bool = False
    """Say nothing until the server stops."""
    drop: bool = False
    """Close the connection: without a word, or after `chunks`."""


Behaviour = Callable[[Request], str | Response]


def error(status: int, message: str, headers: dict[str, str] | None = None, **fields) -> Response:
    """An error in OpenAI's shape. `fields` are its `type`, `code` and `param`."""
    body = {"error": {"message": message, **fields}}
    return Response(status=status, headers=headers or {}, body=body)


def completion(request: Request, text: str | None, finish_reason: str = "stop") -> dict[str, Any]:
    """The body of a normal reply."""
    chat = "prompt" not in request.body
    answer = {"message": {"role": "assistant", "content": text}} if chat else {"text": text}
    read = estimate_tokens(request.text)
    written = estimate_tokens((text or "").encode(errors="ignore").decode())
    return {
        "id": "mock",
        "object": "chat.completion" if chat else "text_completion",
        "created": 0,
        "model": request.body.get("model"),
        "choices": [{"index": 0, "finish_reason": finish_reason, **answer}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def _whole(request: Request, response: Response) -> dict[str, Any]:
    body = completion(request, response.text, response.finish_reason)
    if response.calls:
        functions = [{"name": n, "arguments": json.dumps(given)} for n, given in response.calls]
        choice = body["choices"][0]
        choice["finish_reason"] = "tool_calls"
        choice["message"]["content"] = response.text or None
        choice["message"]["tool_calls"] = [
            {"id": f"call_{n}", "type": "function", "function": function}
            for n, function in enumerate(functions)
        ]
    return body


def fault_in_turns(messages: list[dict[str, Any]]) -> str | None:
    """What OpenAI refuses in roles and tool turns, and Anthropic in a repeated id."""
    seen, waiting = set(), set()
    for turn in messages:
        role, calls = turn.get("role"), turn.get("tool_calls")
        if role not in ("system", "developer", "user", "assistant", "tool"):
            return f"Invalid value: {role!r}."
        if (turn.get("content") is None and not calls) or calls == []:
            return "A message needs 'content' or 'tool_calls'."
        if role == "tool":
            if turn.get("tool_call_id") not in waiting:
                return "A tool message is no response to a preceding message with 'tool_calls'."
            waiting.remove(turn["tool_call_id"])
        elif waiting:
            break
        for call in calls or ():
            is_whole = call.get("type") == "function" and call.get("id")
            if not (is_whole and isinstance(call["function"].get("arguments"), str)):
                return "A tool call needs an id, a type and its arguments as a string."
            if call["id"] in seen:
                return "Tool call ids are not unique."
            seen.add(call["id"])
            waiting.add(call["id"])
    return f"No tool message responds to {sorted(waiting)}." if waiting else None


def _events(request: Request, response: Response) -> list[bytes]:
    """A normal reply as a stream, a word at a time."""
    whole = completion(request, response.text) | {"object": "chat.completion.chunk"}
    usage = whole.pop("usage")
    words = re.findall(r"\S+\s*|\s+", response.text or "")
    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in words)]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": response.finish_reason})
    events = [whole | {"choices": [choice]} for choice in choices]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        events.append(whole | {"choices": [], "usage": usage})
    return [f"data: {data}\n\n".encode() for data in [*map(json.dumps, events), "[DONE]"]]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        request = Request(
            path=url.path,
            query=dict(parse_qsl(url.query)),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            time=time.monotonic(),
            client_port=self.client_address[1],
        )
        response = self.server.mock.answer(request, self.server.stopped)
        if response.hang or (response.drop and response.chunks is None):
            self.close_connection = True
        elif response.chunks is not None:
            self._stream(response, response.chunks)
        elif response.body is not None:
            self._send(response, response.body)
        elif request.body.get("stream"):
            self._stream(response, _events(request, response))
        else:
            self._send(response, _whole(request, response))

    def _begin(self, response: Response, headers: dict[str, str]) -> None:
        self.send_response_only(response.status)
        for name, value in (headers | response.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, response: Response, body: Any) -> None:
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        self._begin(response, headers)
        self.wfile.write(body)

    def _stream(self, response: Response, chunks: list[bytes]) -> None:
        self._begin(response, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.flush()
            self.server.stopped.wait(response.chunk_delay)
        if response.drop:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, mock: "MockLlm") -> None:
        super().__init__(("127.0.0.1", mock.port), _Handler)
        if mock.tls:
            self.socket = mock.tls.wrap_socket(self.socket, server_side=True)
        self.mock = mock
        self.stopped = threading.Event()
        self.connections: set[socket.socket] = set()

    def process_request(self, request, client_address) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def finish_request(self, request, client_address) -> None:
        # Clients time out, and are killed, on purpose, even halfway through a request.
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):
            super().finish_request(request, client_address)
        self.connections.discard(request)


class MockLlm:
    """Each request has a thread of its own, so `behaviour` may sleep or wait on an event."""

    def __init__(
        self, behaviour: Behaviour = lambda request: "ok", tls: ssl.SSLContext | None = None
    ) -> None:
        self.tls = tls
        self.behaviour = behaviour
        self.requests: list[Request] = []
        self.in_flight = 0
        self.peak = 0
        self.port = 0
        self._lock = threading.Lock()
        self._server: _Server | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self) -> None:
        """Listen: after `stop`, on the same port."""
        self._server = _Server(self)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        """Go away as a crashed server does: refuse new connections and cut the open ones."""
        server, self._server = self._server, None
        if server is None:
            return
        server.shutdown()
        server.server_close()
        for connection in server.connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        server.stopped.set()

    def answer(self, request: Request, stopped: threading.Event) -> Response:
        with self._lock:
            self.requests.append(request)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            if not request.path.endswith(("/completions", "/responses")):
                return error(404, f"No route {request.path}")
            if fault := fault_in_turns(request.body.get("messages", [])):
                return error(400, fault, type="invalid_request_error", param="messages")
            answer = self.behaviour(request)
            response = Response(answer) if isinstance(answer, str) else answer
            stopped.wait(None if response.hang else response.delay)
            return response
        finally:
            with self._lock:
                self.in_flight -= 1

    def __enter__(self) -> "MockLlm":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
