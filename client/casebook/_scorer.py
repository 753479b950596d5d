"""Serves a Python function as a job's scorer, on loopback and on the thread that drives it."""

import inspect
import json
import secrets
import traceback
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

ROUTE = "/hosted-by-casebook"
_ARGUMENTS = ("row", "reply", "answer")


def is_hosted(spec: Mapping[str, Any]) -> bool:
    return str((spec.get("scorer") or {}).get("url")).endswith(ROUTE)


def scorer_spec(port: int, token: str) -> dict[str, Any]:
    url = f"http://127.0.0.1:{port}{ROUTE}"
    return {"url": url, "headers": {"X-Token": token}, "concurrency": 1}


class Handler(BaseHTTPRequestHandler):
    server: "ScorerServer"
    timeout = 10

    def do_POST(self) -> None:
        given = self.headers.get("X-Token", "")
        if not secrets.compare_digest(given.encode(), self.server.token.encode()):
            self.send_error(401)
            return
        self.send(*self.score(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))

    def score(self, request: dict[str, Any]) -> tuple[int, str]:
        try:
            return 200, json.dumps({"score": float(self.server.score(request))})
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            return 500, f"{type(error).__name__}: {error}"

    def send(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(content := text.encode(errors="replace"))))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        """A line for each reply would bury the progress."""


class ScorerServer(HTTPServer):
    def __init__(
        self,
        function: Callable[..., Any],
        token: str | None = None,
        handler: type[Handler] = Handler,
    ) -> None:
        """Raises TypeError if the function needs an argument that a scorer is not given."""
        signature = inspect.signature(function)
        takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        self._wanted = [each for each in _ARGUMENTS if takes_any or each in signature.parameters]
        try:
            signature.bind(**dict.fromkeys(self._wanted))
        except TypeError:
            name = getattr(function, "__name__", "The function")
            message = f"{name}{signature} may take only these, by name: {', '.join(_ARGUMENTS)}"
            raise TypeError(message) from None
        self._function = function
        self.token = token or secrets.token_urlsafe()
        super().__init__(("127.0.0.1", 0), handler)

    def score(self, request: dict[str, Any]) -> Any:
        return self._function(**{each: request[each] for each in self._wanted})
