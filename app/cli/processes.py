"""`casebook serve` and `casebook worker`."""

import gc
import os
import socket
import sys
import time
from typing import Annotated

import typer

from app import logs
from app.cli.startup import open_context, read_settings
from app.settings import Settings
from casebook.errors import Unavailable

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000

_STALE_SECONDS = 30


def serve(
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs keys.")
    ] = DEFAULT_HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, envvar="CASEBOOK_DEFAULT_PORT")
    ] = DEFAULT_PORT,
) -> None:
    """Run the API. It migrates the database first."""
    settings = read_settings()
    _check_address(host, port)
    logs.configure(settings.log_level)
    context = open_context(settings, beside_others=True)

    from app.cli.service import build_server

    server = build_server(context, host, port)
    # Or each full collection would walk every module's objects, and stall all requests meanwhile.
    gc.freeze()
    server.run()


def worker(
    check: Annotated[
        bool, typer.Option("--check", help="Only tell whether this machine's worker is alive.")
    ] = False,
) -> None:
    """Run a Celery worker, with the sweep beside it."""
    if check:
        _check_heartbeat(read_settings())
    else:
        # -P keeps a folder named `app` or `worker` in the current directory from being imported.
        os.execv(sys.executable, [sys.executable, "-P", "-m", "worker"])


def _check_address(host: str, port: int) -> None:
    """Refuses an address that is taken. Uvicorn would find out only once jobs are running."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        reason = (error.strerror or "").partition(" (while")[0]
        message = f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        raise Unavailable("cannot_listen", message) from error


def _check_heartbeat(settings: Settings) -> None:
    file, limit = settings.heartbeat_file, _STALE_SECONDS + settings.sweep_seconds
    if not file.exists() or time.time() - file.stat().st_mtime > limit:
        message = f"No worker on this machine has swept the queue in the last {limit:.0f} seconds."
        raise Unavailable("no_worker", message)
