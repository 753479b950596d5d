"""Workers and APIs that start at once, as forks of a process that has done their imports.

Each is a process of its own, which runs the command's code and takes signals as the command does.
"""

import multiprocessing
import os
import runpy
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tests.support.cluster import CASEBOOK, Cluster, Logged, variables
from tests.support.servers import wait_until

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        __name__,
        "app.cli.main",
        "app.cli.service",
        "celery.app.log",
        "celery.concurrency.thread",
        "kombu.transport.redis",
        "sqlalchemy.dialects.postgresql.psycopg",
        "worker.consumer",
        "worker.sweep",
    ]
)
_polling = threading.Lock()
"""An exit code is read from a pipe, once, and a mock's threads ask for it too."""


def _run(command: list[str], environment: dict[str, str], log: Path) -> None:
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    if command[1:] == ["worker"]:
        # The command would replace this process with a new one that runs this module.
        runpy.run_module("worker", run_name="__main__")
    else:
        runpy.run_path(command[0], run_name="__main__")


class Fork(Logged):
    """As much of `Process` as the tests use."""

    def __init__(self, command: list[str], environment: dict[str, str], log: Path) -> None:
        self.args, self.log = command, log
        log.touch()
        self._process = _forks.Process(target=_run, args=(command, os.environ | environment, log))
        self._process.start()

    def poll(self) -> int | None:
        with _polling:
            return self._process.exitcode

    def wait(self, timeout: float) -> int:
        wait_until(lambda: self.poll() is not None, timeout, f"the end of {self.args}")
        return self.poll()

    def send_signal(self, number: signal.Signals) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class ForkedCluster(Cluster):
    """`run` forks. `start` still runs a command from nothing."""

    def run(self, *arguments: str, **changes: object) -> Fork:
        return self.start([CASEBOOK, *arguments], variables(**self.settings | changes), Fork)
