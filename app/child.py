"""Calls functions in a child process, which is killed if it takes too much time or memory.

`multiprocessing` would import the program's main module again in the child, and its pools can
bound neither. Only our own code is at either end, so the calls and their results are pickled.
"""

import pickle
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import IO, Self, TypeVar

import psutil

T = TypeVar("T")

_WATCH_SECONDS = 0.01


class Killed(Exception):
    """The child ended without a result: it crashed, unless a subclass says otherwise."""


class OutOfTime(Killed):
    pass


class OutOfMemory(Killed):
    pass


class Child:
    """Takes one call at a time. After `Killed` it is closed."""

    def __init__(self, stdin: IO[bytes] | int = subprocess.DEVNULL) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=stdin,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent, which may still need a result
            )

    def call(self, function: Callable[[], T], seconds: float, memory: int) -> T:
        """Returns or raises what `function` does. `seconds` are processor time, `memory` bytes."""
        try:
            self._socket.sendall(pickle.dumps((function, seconds)))
            self._watch(memory)
            with self._socket.makefile("rb") as stream:
                outcome: T | Exception = pickle.load(stream)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            raise self._cause_of_exit() from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _watch(self, memory: int) -> None:
        """Waits for a result. macOS ignores RLIMIT_AS, so the memory is watched from outside."""
        while not wait([self._socket], _WATCH_SECONDS):
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(self._process.pid).memory_info().rss > memory:
                    self.close()
                    raise OutOfMemory

    def _cause_of_exit(self) -> Exception:
        status = self._process.wait()
        self.close()
        if status >= 0:
            return RuntimeError("A child process does not run. Install Casebook again.")
        return OutOfTime() if status == -signal.SIGPROF else Killed()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.wait()
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _serve(parent: socket.socket) -> None:
    with suppress(EOFError, ConnectionError), parent.makefile("rwb") as stream:
        while True:
            function, seconds = pickle.load(stream)
            # The kernel ends the process on this signal, even in C code or with the parent gone.
            signal.setitimer(signal.ITIMER_PROF, seconds)
            try:
                outcome = function()
            except Exception as error:
                error.add_note(f"In the child process: {traceback.format_exc()}")
                outcome = error
            except BaseException:  # a panic in a Rust library, which is a crash like any other
                signal.raise_signal(signal.SIGKILL)
            signal.setitimer(signal.ITIMER_PROF, 0)
            pickle.dump(outcome, stream)
            stream.flush()


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
