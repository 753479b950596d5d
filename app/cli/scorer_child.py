"""The child process of hosted_scorer.py: serves the user's function, on its main thread.

It imports nothing of Casebook's, since the user's own package may be called `app` too.
"""

import inspect
import json
import os
import runpy
import secrets
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

_ARGUMENTS = ("row", "reply", "answer")
_SOCKET = "CASEBOOK_SCORER_SOCKET"


def _load(file: Path, name: str) -> Callable[[dict[str, Any]], Any]:
    sys.path[:0] = [str(file.resolve().parent), str(Path.cwd())]
    function = runpy.run_path(str(file), run_name=file.stem).get(name)
    if not callable(function):
        raise LookupError(f"it has no function named {name}")
    signature = inspect.signature(function)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    wanted = [each for each in _ARGUMENTS if takes_any or each in signature.parameters]
    try:
        signature.bind(**dict.fromkeys(wanted))
    except TypeError:
        message = f"{name}{signature} may take only these, by name: {', '.join(_ARGUMENTS)}"
        raise TypeError(message) from None
    return lambda request: function(**{each: request[each] for each in wanted})


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"

    def do_POST(self) -> None:
        if not secrets.compare_digest(self.headers.get("X-Token", "").encode(), _token().encode()):
            self.send_error(401)
            return
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        deadline = threading.Timer(
            seconds := float(self.headers["X-Seconds"]), self._restart, [seconds]
        )
        deadline.start()
        try:
            status, text = 200, json.dumps({"score": float(self.server.score(request))})
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            status, text = 500, f"{type(error).__name__}: {error}"
        deadline.cancel()
        self._send(status, text)

    def _restart(self, seconds: float) -> None:
        """Nothing else ends a call that hangs in C. The new program takes over the socket."""
        try:
            self._send(500, f"the function did not return in {seconds:g} s")
        finally:
            self.server.socket.set_inheritable(True)
            os.environ[_SOCKET] = str(self.server.fileno())
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])

    def _send(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(content := text.encode(errors="replace"))))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        """A line for each reply would bury the progress."""


class _Server(HTTPServer):
    def __init__(self, score: Callable[[dict[str, Any]], Any]) -> None:
        self.score = score
        super().__init__(("127.0.0.1", 0), _Handler)
        if _SOCKET in os.environ:
            self.socket.close()
            self.socket = socket.socket(fileno=int(os.environ[_SOCKET]))


def _token() -> str:
    return os.environ.setdefault("CASEBOOK_SCORER_TOKEN", secrets.token_urlsafe())


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(0)


def _serve(file: str, name: str) -> None:
    to_parent = open(os.devnull if _SOCKET in os.environ else os.dup(1), "w")  # noqa: PTH123, SIM115
    os.dup2(2, 1)  # what the function prints must not mix with the command's JSON
    threading.Thread(target=_end_with_parent, args=[os.dup(0)], daemon=True).start()
    try:
        server = _Server(_load(Path(file), name))
    except (Exception, SystemExit) as error:
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=to_parent, flush=True)
        return
    print(json.dumps({"port": server.server_port, "token": _token()}), file=to_parent, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
