"""Shows a job's progress while the client follows it, and turns signals into Ctrl-C."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from app.cli import views
from app.cli.terminal import note
from casebook import Client, Job, JobStopped
from casebook.errors import Unavailable
from casebook.schemas.job import ACTIVE
from casebook.schemas.values import Notice
from casebook.steps import work_done

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PAUSING = "Pausing the job. To keep the replies in flight, let this command end by itself."


class Start(Protocol):
    """Submits or resumes a job, and waits for it: `Draft.run` or `Job.resume`."""

    def __call__(self, *, progress: Callable[[Job], object]) -> Job: ...


@dataclass(frozen=True)
class Ended:
    job: Job
    was_interrupted: bool


def follow(client: Client, start: Start, warned: Sequence[Notice] = ()) -> Ended:
    """Shows the job until it stops. `warned` are the warnings that were shown already."""
    with _deferred_interrupt(client) as interrupted, _Display(warned) as display:

        def on_progress(job: Job) -> None:
            display.show(job)
            if interrupted.is_set() and job.status in ACTIVE:
                note(_PAUSING)
                raise KeyboardInterrupt

        try:
            job = start(progress=on_progress)
        except JobStopped as stopped:
            job = stopped.job
        except KeyboardInterrupt:
            assert display.job
            job = display.job.refresh()
        except Unavailable as error:
            if display.job:
                error.message += (
                    f" The job goes on when the service is back. `casebook resume {display.job.id}`"
                    f" follows it, and `casebook cancel {display.job.id}` stops it."
                )
            raise
    return Ended(job, interrupted.is_set())


@contextmanager
def _deferred_interrupt(client: Client) -> Iterator[Event]:
    """Notes a signal for later: an exception during a submission could leave an unknown job."""
    interrupted = Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        client.stop_retrying()
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.

    before = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        yield interrupted
    finally:
        if not interrupted.is_set():
            for number, handler in before.items():
                signal.signal(number, handler)


class _Display:
    """Tells what is new about a job, on standard error.

    Progress is a bar on a terminal. Elsewhere, it is a line for each phase and each tenth.
    """

    def __init__(self, warned: Sequence[Notice]) -> None:
        self.job: Job | None = None
        """The one that was last shown."""
        self._warned = list(warned)
        self._waiting_for: str | None = None
        self._step: tuple[str, int] | None = None
        console = Console(stderr=True)
        columns = BarColumn(20), TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            *columns, console=console, transient=True, disable=not console.is_interactive
        )
        self._task = self._bar.add_task("", total=1)

    def __enter__(self) -> "_Display":
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.stop()

    def show(self, job: Job) -> None:
        if self.job is None:
            note(f"Job {job.id}")
            self._bar.start()
        self.job = job
        if job.waiting and job.waiting.code != self._waiting_for:
            note(views.waiting(job.waiting))
        self._waiting_for = job.waiting.code if job.waiting else None
        for warning in job.warnings:
            if warning not in self._warned:
                self._warned.append(warning)
                note(views.warning(warning))
        if job.status in ACTIVE:
            self._show_progress(job)

    def _show_progress(self, job: Job) -> None:
        done, total, _ = work_done(job)
        share = done / total
        if job.progress.rows_to_embed:
            share = (job.progress.rows_embedded or 0) / job.progress.rows_to_embed
        self._bar.update(self._task, completed=share, description=views.progress(job))
        step = job.phase, int(10 * share)
        if self._bar.disable and step != self._step:
            note(views.progress(job))
        self._step = step
