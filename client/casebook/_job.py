"""A job, with the routes that act on it."""

import io
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, PrivateAttr
from tqdm.auto import tqdm

from casebook._data import DataFrame, as_rows
from casebook._transport import Json, Transport, job_path
from casebook.errors import CasebookError, Conflict, Invalid
from casebook.prompting.fields import row_from_text
from casebook.schemas import job as shown
from casebook.schemas.job import ACTIVE, Call, Event
from casebook.schemas.replies import (
    Checkpoint,
    ExportFormat,
    OutputFormat,
    Prediction,
    Predictions,
    Prompts,
    ServedPrompt,
)
from casebook.schemas.result import Result
from casebook.schemas.values import Row
from casebook.scorer import Metric, ScorerServer, check_not_hosted, responder_for
from casebook.steps import step_of, work_done

Model = TypeVar("Model", bound=BaseModel)
Progress = bool | Callable[["Job"], object]
"""Whether to show a bar, or a function that is given the job each time that it is read."""
Inputs = Iterable[Mapping[str, Any] | str] | DataFrame
"""Each is the task's input fields. Where there is only one, its text will do."""

_POLL_SECONDS = 0.5


def parsed(kind: type[Model], document: object) -> Model:
    """Reads a reply as `kind`, without the fields that only a newer service knows."""
    return kind.model_validate(document, extra="ignore")


class PredictionList(list[Prediction]):
    """A prediction for each input, in order, and the `usage` of the calls that they took."""

    def __init__(self, reply: Predictions) -> None:
        super().__init__(reply.predictions)
        self.usage = reply.usage


class JobStopped(CasebookError):
    """The job was paused or cancelled, or failed. What it paid for is kept."""

    def __init__(self, job: "Job") -> None:
        why = f" {job.error.message}" if job.error else ""
        super().__init__(
            job.error.code if job.error else job.status, f"{job.id} is {job.status}.{why}"
        )
        self.job = job


class Job(shown.Job):
    """The job as it was when it was read. A method that changes it returns it anew.

    If it was read by an alias, `prompts`, `predict`, `export` and `refresh` follow that alias
    wherever it has moved, and the methods that change a job are refused.
    """

    _transport: Transport = PrivateAttr()
    _result: Result | None = PrivateAttr(None)
    _read_as: str = PrivateAttr()
    """Its id, or the alias that it was read by."""

    @classmethod
    def _of(cls, transport: Transport, document: object, read_as: str | None = None) -> Self:
        job = parsed(cls, document)
        job._transport, job._read_as = transport, read_as or job.id
        return job

    @property
    def result(self) -> Result:
        """The best so far, until the job has succeeded."""
        if self._result is None or self.status != "succeeded":
            self._result = parsed(Result, self._transport.get(job_path(self.id, "/result")))
        return self._result

    def refresh(self) -> Self:
        return self._of(self._transport, self._transport.get(self._path()), self._read_as)

    def wait(self, *, progress: Progress = True) -> Self:
        """Wait for its end. Raises `JobStopped` unless it succeeds. Ctrl-C leaves it running."""
        return self._follow(progress, None)

    def pause(self) -> Self:
        return self._act("/pause")

    def cancel(self) -> Self:
        return self._act("/cancel")

    def resume(
        self,
        *,
        metric: Metric | ScorerServer | None = None,
        progress: Progress = True,
        **changes: Any,
    ) -> Self:
        """Go on with a paused job, and wait for it. `changes` are such as `budget` or `llm`."""
        with hosting(self._transport, metric) as server:
            job = self.refresh()
            if server:
                kept = {"timeout": job.spec.scorer.timeout} if job.spec.scorer else {}
                changes["scorer"] = server.spec({**kept, **(changes.get("scorer") or {})})
                # A program that was killed leaves its job running, with a scorer that is gone.
                if job.status in ACTIVE:
                    job = job.pause()
            elif job.status == "paused" and not changes.get("scorer"):
                check_not_hosted(job.spec)
            return job._resumed(changes)._follow_or_pause(progress, server)

    def delete(self) -> None:
        self._transport.delete(self._path())

    def events(self) -> Iterator[Event]:
        return (parsed(Event, each) for each in self._transport.every(job_path(self.id, "/events")))

    def calls(self) -> Iterator[Call]:
        return (parsed(Call, each) for each in self._transport.every(job_path(self.id, "/calls")))

    def checkpoint(self) -> Checkpoint:
        return parsed(Checkpoint, self._transport.get(job_path(self.id, "/checkpoint")))

    def report(self) -> str:
        """The job's report, as HTML."""
        self._transport.download(
            job_path(self.id, "/report"), page := io.BytesIO(), refresh="false"
        )
        return page.getvalue().decode()

    def prompts(
        self, inputs: Inputs, *, recipe: str | None = None, generator: str | None = None
    ) -> list[ServedPrompt]:
        """The prompts for up to 256 inputs. Calls no model."""
        body = {"inputs": self._rows(inputs), "recipe": recipe, "generator": generator}
        return parsed(Prompts, self._transport.post(self._path("/prompts"), body)).prompts

    def sample_prompt(self, *, recipe: str | None = None) -> ServedPrompt:
        """The prompt for the first held-out input, as it was scored. Calls no model."""
        reply = self._transport.get(self._path("/sample-prompt"), recipe=recipe)
        return parsed(ServedPrompt, reply)

    def predict(
        self,
        inputs: Inputs,
        *,
        recipe: str | None = None,
        generator: str | None = None,
        llm: Mapping[str, Any] | None = None,
        samples: int | None = None,
    ) -> PredictionList:
        """Answers for up to 256 inputs, by the cascade if there is one.

        Each has its `source` and, for labels, its `confidence`. Calls are outside the job's budget.
        """
        options = {"recipe": recipe, "generator": generator, "llm": llm, "samples": samples}
        body = {"inputs": self._rows(inputs), **options}
        reply = self._transport.post_paid(self._path("/predictions"), body)
        return PredictionList(parsed(Predictions, reply))

    def export(
        self,
        path: str | os.PathLike[str],
        format: ExportFormat = "bundle",
        *,
        recipe: str | None = None,
    ) -> Path:
        """Save the recipe as a file. A `bundle` holds any kind, and `Prompter.load` opens it."""
        return self._download(self._path("/export"), path, format=format, recipe=recipe)

    def output(self) -> Iterator[Row]:
        """A `predict` job's rows in order, with `prediction`, `confidence`, `source` and `error`.

        A job that has not succeeded gives what it has. Its other rows have an error.
        """
        with tempfile.TemporaryFile() as file:
            self._transport.download(job_path(self.id, "/output"), file, format="jsonl")
            file.seek(0)
            yield from map(json.loads, file)

    def save_output(self, path: str | os.PathLike[str], format: OutputFormat | None = None) -> Path:
        """Save `output` as a file: by default JSONL for `.jsonl` and `.ndjson`, and else CSV."""
        is_lines = Path(path).suffix.lower() in (".jsonl", ".ndjson")
        format = format or ("jsonl" if is_lines else "csv")
        return self._download(job_path(self.id, "/output"), path, format=format)

    def _download(self, route: str, path: str | os.PathLike[str], **query: str | None) -> Path:
        # A download that fails leaves the file as it was.
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            partial = Path(folder, "download")
            with partial.open("wb") as file:
                self._transport.download(route, file, **query)
            return partial.replace(path)

    def _rows(self, inputs: Inputs) -> list[Any]:
        if isinstance(inputs, str | Mapping):
            raise TypeError("Give a list of inputs, even if there is only one, or a data frame.")
        return [
            row_from_text(self.spec.task, each, "each input") if isinstance(each, str) else each
            for each in as_rows(inputs)
        ]

    def _path(self, route: str = "") -> str:
        return job_path(self._read_as, route)

    def _act(self, route: str) -> Self:
        return self._of(self._transport, self._transport.post(self._path(route), {}))

    def _resumed(self, changes: Json) -> Self:
        """Asks the service to go on with the job, which has just been read."""
        if self.status == "succeeded" and not changes:
            return self
        # Where the first attempt would be refused too, a refused repeat does not show success.
        is_allowed = self.status == "paused" or (self.status in ACTIVE and not changes)
        done_if = "job_not_paused" if is_allowed else None
        reply = self._transport.post(self._path("/resume"), changes, done_if=done_if)
        return self._of(self._transport, reply) if reply else self.refresh()

    def _follow(self, progress: Progress, server: ScorerServer | None) -> Self:
        """Reads the job until it stops, and meanwhile answers its requests for scores."""
        job = self
        with _display(progress, self) as show:
            show(job)
            while job.status in ACTIVE:
                if server:
                    server.serve_for(_POLL_SECONDS)
                now = self._transport.get(job_path(self.id), wait=0 if server else _POLL_SECONDS)
                job = self._of(self._transport, now, self._read_as)
                show(job)
        if job.status != "succeeded":
            raise JobStopped(job)
        return job

    def _follow_or_pause(self, progress: Progress, server: ScorerServer | None) -> Self:
        """Follows the job, and pauses it on Ctrl-C, so that it does not spend unseen."""
        try:
            return self._follow(progress, server)
        except KeyboardInterrupt as interrupt:
            with suppress(Conflict):
                self.pause()
            interrupt.add_note(f"{self.id} is paused. client.job({self.id!r}).resume() goes on.")
            raise


@contextmanager
def hosting(
    transport: Transport, metric: Metric | ScorerServer | None
) -> Iterator[ScorerServer | None]:
    """Opens the server for a scoring function, if there is one."""
    if metric is None:
        yield None
        return
    server = metric if isinstance(metric, ScorerServer) else ScorerServer(responder_for(metric))
    with server:
        if not transport.is_local:
            raise Invalid(
                "scorer_out_of_reach",
                "A service on another machine cannot reach a function on this one. Serve the "
                "function where it can, and give its URL as the job's `scorer`.",
            )
        yield server


@contextmanager
def _display(progress: Progress, first: Job) -> Iterator[Callable[[Job], object]]:
    """Gives the function that shows a job's progress: the caller's own, or one that moves a bar."""
    if callable(progress):
        yield progress
        return
    with tqdm(total=first.spec.budget.max_calls, unit="call", disable=not progress) as bar:

        def show(job: Job) -> None:
            bar.set_description_str(_doing(job), refresh=False)
            done, bar.total, bar.unit = work_done(job)
            bar.update(done - bar.n)

        yield show


def _doing(job: Job) -> str:
    if job.waiting:
        return f"waiting ({job.waiting.code})"
    if job.progress.rows_to_embed:
        return f"embedding {job.progress.rows_embedded:,} of {job.progress.rows_to_embed:,} rows"
    return step_of(job) if job.status in ACTIVE else job.status
