"""A job, with the routes that act on it."""

import io
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, PrivateAttr
from tqdm.auto import tqdm

from casebook._data import DataFrame, as_rows
from casebook._scorer import ScorerServer, scorer_spec
from casebook._transport import Json, Transport, job_path
from casebook.errors import CasebookError, Conflict, Invalid
from casebook.schemas import job as shown
from casebook.schemas.job import ACTIVE, Call, Event
from casebook.schemas.replies import (
    Checkpoint,
    ExportFormat,
    Prediction,
    Predictions,
    Prompts,
    ServedPrompt,
)
from casebook.schemas.result import Result

Model = TypeVar("Model", bound=BaseModel)
Metric = Callable[..., float | bool]
"""Takes any of `row`, `reply` and `answer`, by name, and gives a score from 0 to 1."""
Inputs = Iterable[Mapping[str, Any]] | DataFrame

_POLL_SECONDS = 0.5


def parsed(kind: type[Model], document: object) -> Model:
    """A newer service may send more fields."""
    return kind.model_validate(document, extra="ignore")


class JobStopped(CasebookError):
    """The job was paused or cancelled, or failed. What it paid for is kept."""

    def __init__(self, job: "Job") -> None:
        why = f" {job.error.message}" if job.error else ""
        super().__init__(
            job.error.code if job.error else job.status, f"{job.id} is {job.status}.{why}"
        )
        self.job = job


class Job(shown.Job):
    """The job as it was when it was read. A method that changes it returns it anew."""

    _transport: Transport = PrivateAttr()
    _result: Result | None = PrivateAttr(None)

    @classmethod
    def _of(cls, transport: Transport, document: object) -> Self:
        job = parsed(cls, document)
        job._transport = transport
        return job

    @property
    def result(self) -> Result:
        """The best so far, until the job has succeeded."""
        if self._result is None or self.status != "succeeded":
            self._result = parsed(Result, self._transport.get(self._path("/result")))
        return self._result

    def refresh(self) -> Self:
        return self._of(self._transport, self._transport.get(self._path()))

    def wait(self, *, progress: bool = True) -> Self:
        """Raises `JobStopped` unless it succeeds. Ctrl-C leaves it running."""
        return self._follow(progress, None)

    def pause(self) -> Self:
        return self._act("/pause")

    def cancel(self) -> Self:
        return self._act("/cancel")

    def resume(
        self, *, metric: Metric | None = None, progress: bool = True, **changes: Any
    ) -> Self:
        """Go on with a paused job, and wait for it. `changes` are such as `budget` or `llm`."""
        with hosting(self._transport, metric) as server:
            if server:
                changes = with_scorer(changes, server)
                # A program that was killed leaves its job running, with a scorer that is gone.
                with suppress(Conflict):
                    self.pause()
            return self._act("/resume", changes)._follow(progress, server, pauses=True)

    def delete(self) -> None:
        self._transport.delete(self._path())

    def events(self) -> Iterator[Event]:
        return (parsed(Event, each) for each in self._transport.every(self._path("/events")))

    def calls(self) -> Iterator[Call]:
        return (parsed(Call, each) for each in self._transport.every(self._path("/calls")))

    def checkpoint(self) -> Checkpoint:
        return parsed(Checkpoint, self._transport.get(self._path("/checkpoint")))

    def report(self) -> str:
        """As HTML."""
        self._transport.download(self._path("/report"), page := io.BytesIO(), refresh="false")
        return page.getvalue().decode()

    def prompts(
        self, inputs: Inputs, *, recipe: str | None = None, generator: str | None = None
    ) -> list[ServedPrompt]:
        """For up to 256 inputs. Calls no model."""
        body = {"inputs": as_rows(inputs), "recipe": recipe, "generator": generator}
        return parsed(Prompts, self._transport.post(self._path("/prompts"), body)).prompts

    def predict(
        self,
        inputs: Inputs,
        *,
        recipe: str | None = None,
        generator: str | None = None,
        llm: Mapping[str, Any] | None = None,
        samples: int | None = None,
    ) -> list[Prediction]:
        """The model's answers for up to 256 inputs. The calls are outside the job's budget."""
        options = {"recipe": recipe, "generator": generator, "llm": llm, "samples": samples}
        body = {"inputs": as_rows(inputs), **options}
        reply = self._transport.post(self._path("/predictions"), body, is_paid=True)
        return parsed(Predictions, reply).predictions

    def export(
        self,
        path: str | os.PathLike[str],
        format: ExportFormat = "bundle",
        *,
        recipe: str | None = None,
    ) -> Path:
        """Only a `bundle` holds every kind of recipe. `Prompter.load` opens it."""
        return save_export(self._transport, self.id, Path(path), format, recipe)

    def _path(self, route: str = "") -> str:
        return job_path(self.id, route)

    def _act(self, route: str, body: Json | None = None) -> Self:
        return self._of(self._transport, self._transport.post(self._path(route), body or {}))

    def _follow(self, progress: bool, server: ScorerServer | None, pauses: bool = False) -> Self:
        """With `pauses`, Ctrl-C pauses the job, so that it does not spend unseen."""
        job, total = self, self.spec.budget.max_calls
        try:
            with tqdm(total=total, unit="call", disable=not progress) as bar:
                while job.status in ACTIVE:
                    bar.set_description_str(_doing(job), refresh=False)
                    bar.update(job.usage.calls - bar.n)
                    if server:
                        _serve_for(server, _POLL_SECONDS)
                    now = self._transport.get(self._path(), wait=0 if server else _POLL_SECONDS)
                    job = self._of(self._transport, now)
                bar.set_description_str(job.status, refresh=False)
                bar.update(job.usage.calls - bar.n)
        except KeyboardInterrupt as interrupt:
            if pauses:
                with suppress(Conflict):
                    self.pause()
                interrupt.add_note(
                    f"{self.id} is paused. client.job({self.id!r}).resume() goes on."
                )
            raise
        if job.status != "succeeded":
            raise JobStopped(job)
        return job


def save_export(
    transport: Transport, job_id: str, path: Path, format: str, recipe: str | None
) -> Path:
    """A download that fails leaves the file as it was."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, "export")
        with partial.open("wb") as file:
            transport.download(job_path(job_id, "/export"), file, format=format, recipe=recipe)
        return partial.replace(path)


@contextmanager
def hosting(transport: Transport, metric: Metric | None) -> Iterator[ScorerServer | None]:
    if metric is None:
        yield None
        return
    if not transport.is_local:
        raise Invalid(
            "scorer_out_of_reach",
            "A service on another machine cannot reach a function on this one. Serve the function "
            "where it can, and give its URL as `scorer`.",
        )
    with ScorerServer(metric) as server:
        yield server


def with_scorer(body: Json, server: ScorerServer) -> Json:
    return body | {
        "scorer": {**(body.get("scorer") or {}), **scorer_spec(server.server_port, server.token)}
    }


def _serve_for(server: ScorerServer, seconds: float) -> None:
    """On the caller's own thread, which is where a connection that it opened may be used."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        server.timeout = left
        server.handle_request()


def _doing(job: Job) -> str:
    if job.waiting:
        return f"waiting ({job.waiting.code})"
    if job.progress.rows_to_embed:
        return f"embedding {job.progress.rows_embedded:,} of {job.progress.rows_to_embed:,} rows"
    return "queued" if job.status == "queued" else job.phase
