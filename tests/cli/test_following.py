"""Ctrl-C, outages and the progress bar, while a job runs."""

import os
import pty
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

from app.cli import connection
from app.cli.service import build_server
from app.settings import Settings
from app.store.context import Context
from app.store.jobs import totals
from tests.support.servers import free_port, wait_until
from tests.support.service import QUICK, running
from tests.support.tickets import learner, repeats

CASEBOOK = Path(sys.executable).with_name("casebook")


@pytest.fixture
def gate(llm):
    """The model holds its replies, from the twentieth on, until the gate is set."""
    gate = threading.Event()
    llm.behaviour = lambda request: (len(llm.requests) < 20 or gate.wait()) and learner(request)
    yield gate
    gate.set()


@pytest.fixture
def started(llm, gate, tickets, short):
    """Starts the command as a process, and gives it once its job is held at the gate."""
    processes = []

    def start(url, **streams):
        arguments = map(str, [CASEBOOK, "run", tickets, *short, "--url", url])
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        processes.append(subprocess.Popen([*arguments], text=True, **streams))
        wait_until(lambda: len(llm.requests) >= 20, 140, "the job to start")
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def read_until(process, words):
    assert any(words in line for line in process.stderr)


@contextmanager
def serving(context, port):
    server = build_server(context, "127.0.0.1", port)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started)
        yield server
    finally:
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_pauses_the_job(casebook, served, shared_service, started, gate, llm, number):
    process = started(shared_service.url)

    process.send_signal(number)
    _, err = process.communicate(timeout=60)

    *command, job_id, flag, url = err.splitlines()[-1].split()
    assert (process.returncode, command) == (130, ["casebook", "resume"])
    assert (flag, url) == ("--url", shared_service.url)
    assert shared_service.api.job(job_id)["status"] == "paused"
    gate.set()
    assert casebook("resume", job_id).code == 0
    assert repeats(llm) == 0


def test_an_interrupt_of_the_embedded_service_keeps_the_replies_in_flight(
    casebook, llm, tickets, short
):
    once = threading.Lock()

    def interrupting(request):
        if len(llm.requests) >= 20 and once.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)
            # This reply comes only after the command has paused the job.
            wait_until(lambda: "paused" in {row["status"] for row in totals(context.db)})
        return learner(request)

    llm.behaviour, context = interrupting, Context.open(Settings())
    paused = casebook("run", tickets, *short, "--json")
    resumed = casebook("resume", paused.json["id"], "--json")
    context.db.close()

    assert (paused.code, paused.json["status"], resumed.code) == (130, "paused", 0)
    assert (resumed.json["usage"]["calls"], repeats(llm)) == (len(llm.requests), 0)


def test_a_restart_of_the_service_is_waited_out(started, gate):
    context, port = Context.open(Settings(**QUICK)), free_port()
    with serving(context, port) as server:
        process = started(f"http://127.0.0.1:{port}")
        server.should_exit = True
        read_until(process, "unavailable")
        gate.set()
    with serving(context, port):
        out, _ = process.communicate(timeout=120)
    context.db.close()

    assert process.returncode == 0
    assert "succeeded" in out


def test_a_503_is_waited_out(started, gate, postgres, home):
    with running(database_url=postgres.new_database(), home=home, lease_seconds=3) as service:
        process = started(service.url)
        postgres.stop()
        try:
            read_until(process, "unavailable")
        finally:
            postgres.start()
            gate.set()
        out, _ = process.communicate(timeout=120)

    assert process.returncode == 0
    assert "succeeded" in out


def test_giving_up_says_how_to_get_back_to_the_job(
    casebook, llm, gate, tickets, short, monkeypatch
):
    monkeypatch.setattr(connection, "Client", partial(connection.Client, patience=0))
    context, port, held = Context.open(Settings(**QUICK)), free_port(), llm.behaviour
    with serving(context, port) as server:

        def stopping(request):
            server.should_exit = len(llm.requests) >= 20
            return held(request)

        llm.behaviour = stopping
        done = casebook("run", tickets, *short, "--url", f"http://127.0.0.1:{port}")
        gate.set()
    context.db.close()

    assert "`casebook resume job_" in done.refusal


def test_a_terminal_gets_a_bar(shared_service, started, gate):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
    process = started(shared_service.url, stderr=theirs, env=environment)
    os.close(theirs)

    screen = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            screen += chunk
            if "━".encode() in screen and b" of 60 calls" in screen:
                gate.set()

    assert gate.is_set()
    assert process.wait(60) == 0
