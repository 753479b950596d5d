"""The child process of hosted_scorer.py: serves the user's function, on its main thread.

It imports nothing from `app`, since the user's own package may be called `app` too.
"""

import json
import os
import runpy
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from casebook._scorer import Handler, ScorerServer

_SOCKET = "CASEBOOK_SCORER_SOCKET"


def _load(file: Path, name: str) -> Callable[..., Any]:
    sys.path[:0] = [str(file.resolve().parent), str(Path.cwd())]
    function: object = runpy.run_path(str(file), run_name=file.stem).get(name)
    if not callable(function):
        raise LookupError(f"it has no function named {name}")
    return function


class _TimedHandler(Handler):
    def score(self, request: dict[str, Any]) -> tuple[int, str]:
        seconds = float(self.headers["X-Seconds"])
        deadline = threading.Timer(seconds, self._restart, [seconds])
        deadline.start()
        try:
            return super().score(request)
        finally:
            deadline.cancel()

    def _restart(self, seconds: float) -> None:
        """Nothing else ends a call that hangs in C. The new program takes over the socket."""
        try:
            self.send(500, f"the function did not return in {seconds:g} s")
        finally:
            self.server.socket.set_inheritable(True)
            os.environ[_SOCKET] = str(self.server.fileno())
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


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
        server = ScorerServer(_load(Path(file), name), _token(), _TimedHandler)
    except (Exception, SystemExit) as error:
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=to_parent, flush=True)
        return
    if _SOCKET in os.environ:
        server.socket.close()
        server.socket = socket.socket(fileno=int(os.environ[_SOCKET]))
    print(json.dumps({"port": server.server_port, "token": _token()}), file=to_parent, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
