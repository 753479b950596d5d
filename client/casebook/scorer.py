"""Serves a Python function on loopback, as the scorer of a job."""

import inspect
import json
import secrets
import time
import traceback
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from casebook.errors import Invalid
from casebook.schemas.job import JobSpec

Metric = Callable[..., float | bool]
"""Takes any of `row`, `reply` and `answer`, by name, and gives a score from 0 to 1."""
Responder = Callable[[Mapping[str, Any]], tuple[int, str]]
"""Takes the body of a request to score a reply, and gives the HTTP status and body."""

_ROUTE = "/hosted-by-casebook"
_ARGUMENTS = ("row", "reply", "answer")


def is_hosted(spec: JobSpec) -> bool:
    """Whether the job's scorer is a function, which was served only while its program ran."""
    return spec.scorer is not None and spec.scorer.url.endswith(_ROUTE)


def check_not_hosted(spec: JobSpec) -> None:
    """Refuses a job whose scoring function is gone, before it pays for replies in vain."""
    if is_hosted(spec):
        raise Invalid(
            "no_scorer",
            "The job's scorer ended with the program that ran it. Give the function again, with "
            "--metric FILE.py:FUNCTION or, in Python, with `metric=`.",
        )


def responder_for(function: Metric) -> Responder:
    """Wraps a function. Raises TypeError if it needs an argument that a scorer is not given."""
    signature = inspect.signature(function)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    wanted = [each for each in _ARGUMENTS if takes_any or each in signature.parameters]
    try:
        signature.bind(**dict.fromkeys(wanted))
    except TypeError:
        name = getattr(function, "__name__", "The function")
        message = f"{name}{signature} may take only these, by name: {', '.join(_ARGUMENTS)}"
        raise TypeError(message) from None

    def respond(request: Mapping[str, Any]) -> tuple[int, str]:
        try:
            score = function(**{each: request[each] for each in wanted})
            return 200, json.dumps({"score": float(score)})
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            return 500, f"{type(error).__name__}: {error}"

    return respond


class ScorerServer(HTTPServer):
    """Answers a job's requests for scores, one at a time, on the thread that waits for the job."""

    def __init__(self, respond: Responder) -> None:
        self.respond = respond
        self.token = secrets.token_urlsafe()
        super().__init__(("127.0.0.1", 0), _Handler)

    def spec(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A job's `scorer` that leads to this server, with the other fields that are `given`."""
        url = f"http://127.0.0.1:{self.server_port}{_ROUTE}"
        return {**given, "url": url, "headers": {"X-Token": self.token}, "concurrency": 1}

    def serve_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.timeout = left
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    server: ScorerServer
    timeout = 10

    def do_POST(self) -> None:
        given = self.headers.get("X-Token", "")
        if not secrets.compare_digest(given.encode(), self.server.token.encode()):
            self.send_error(401)
            return
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, text = self.server.respond(request)
        content = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        """Logs nothing, since a line for each reply would bury the progress."""
