"""`--metric FILE.py:FUNCTION`: runs the user's function in a process that can be killed."""

import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from casebook.errors import Invalid
from casebook.schemas.spec import ScorerSpec
from casebook.scorer import ScorerServer

_CHILD = Path(__file__).with_name("scorer_child.py")
_SHARE_OF_TIMEOUT = 2 / 3
"""A call must be given up before the service gives up on it, to tell the service why."""


def names_function(metric: str | None) -> bool:
    return metric is not None and (":" in metric or metric.endswith(".py"))


@contextmanager
def scorer_for(metric: str | None) -> Iterator[ScorerServer | None]:
    """Loads the function that `metric` names, if any, and gives a server for the client to open."""
    if metric is None:
        yield None
        return
    if metric.endswith(".py"):
        metric += ":score"
    file, _, name = metric.rpartition(":")
    with closing(_Child(file, name)) as child:
        if error := child.start():
            raise Invalid("unusable_scorer", f"{file} cannot score: {error}.")
        yield _BackgroundServer(child)


class _Child:
    """The process that holds the function. It is started again after a call that hangs."""

    def __init__(self, file: str, name: str) -> None:
        self._command = [sys.executable, "-P", "-u", str(_CHILD), str(Path(file).absolute()), name]
        self.seconds: float | None = None
        """How long one call may take."""

    def start(self) -> str | None:
        """Loads the function. Gives the reason if it cannot."""
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [*self._command, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=2,  # What the function prints must not mix with the command's JSON.
                start_new_session=True,  # Ctrl-C must not end it before the job has paused.
            )
        try:
            error: str | None = self._pipe.recv()
        except EOFError:
            error = "its process ended"
        if error:
            self.close()
        return error

    def close(self) -> None:
        with self._process, self._pipe:
            self._process.kill()

    def respond(self, request: Mapping[str, Any]) -> tuple[int, str]:
        if self._pipe.closed and (error := self.start()):
            return 500, error
        try:
            self._pipe.send(request)
            if self._pipe.poll(self.seconds):
                status, body = self._pipe.recv()
                return status, body
            reason = f"the function did not return in {self.seconds:g} s"
        except (EOFError, OSError):
            reason = "the function's process ended"
        self.close()
        return 500, reason


class _BackgroundServer(ScorerServer):
    """Serves on a thread of its own, so that a slow call holds up neither Ctrl-C nor the bar."""

    def __init__(self, child: _Child) -> None:
        super().__init__(child.respond)
        self._child = child

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def spec(self, given: Mapping[str, Any]) -> dict[str, Any]:
        fields = super().spec(given)
        with suppress(ValidationError):  # The service refuses it, and names the field.
            self._child.seconds = _SHARE_OF_TIMEOUT * ScorerSpec.model_validate(fields).timeout
        return fields

    def serve_for(self, seconds: float) -> None:
        time.sleep(seconds)
