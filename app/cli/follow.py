"""Follows a job until it stops, and pauses it on Ctrl-C."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from app.cli import views
from app.cli.terminal import note
from casebook._transport import Json, Transport, job_path
from casebook.errors import Conflict, Unavailable
from casebook.schemas.job import ACTIVE

_POLL_SECONDS = 0.5
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def follow(client: Transport, start: Callable[[], Json], warned: Sequence[Json] = ()) -> Json:
    """`start` submits or resumes the job. `warned` are the warnings that were shown already."""
    shown, waited_for = list(warned), None
    with _interrupt_deferred(client):
        job = start()
        note(f"Job {job['id']}")
        try:
            with _progress() as show_progress:
                while job["status"] in ACTIVE and not client.interrupted:
                    show_progress(job)
                    job = client.get(job_path(job["id"]), wait=_POLL_SECONDS)
                    if (why := job.get("waiting")) and why["code"] != waited_for:
                        note(views.waiting(why))
                    waited_for = why and why["code"]
                    for warning in job["warnings"]:
                        if warning not in shown:
                            shown.append(warning)
                            note(views.warning(warning))
            return _paused(client, job) if job["status"] in ACTIVE else job
        except Unavailable as error:
            error.message += (
                f" The job goes on when the service is back. `casebook resume {job['id']}` "
                f"follows it, and `casebook cancel {job['id']}` stops it."
            )
            raise


def _paused(client: Transport, job: Json) -> Json:
    note("Pausing the job. To keep the replies in flight, let this command end by itself.")
    try:
        paused: Json = client.post(job_path(job["id"], "/pause"), {})
    except Conflict:
        paused = client.get(job_path(job["id"]))
    return paused


@contextmanager
def _interrupt_deferred(client: Transport) -> Iterator[None]:
    """An exception in the middle of a submission could leave a job that nobody knows of."""

    def interrupt(*_: object) -> None:
        client.interrupted = True
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.

    before = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        yield
    finally:
        if not client.interrupted:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextmanager
def _progress() -> Iterator[Callable[[Json], None]]:
    """A bar on a terminal. Elsewhere, a line for each phase and each tenth of the budget."""
    console = Console(stderr=True)
    last_step = None

    def show(job: Json) -> None:
        nonlocal last_step
        share = job["usage"]["calls"] / job["spec"]["budget"]["max_calls"]
        if rows := job["progress"].get("rows_to_embed"):
            share = job["progress"]["rows_embedded"] / rows
        bar.update(task, completed=share, description=views.progress(job))
        step = job["phase"], int(10 * share)
        if step != last_step and not console.is_interactive:
            note(views.progress(job))
        last_step = step

    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_interactive
    ) as bar:
        task = bar.add_task("", total=1)
        yield show
