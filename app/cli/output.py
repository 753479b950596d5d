"""`casebook output`: a `predict` job's answers, in a file or on standard output."""

import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from app.cli import views
from app.cli.connection import Url, connect
from app.cli.terminal import note, say
from casebook import Client, Job
from casebook.errors import Invalid
from casebook.prompting.lookup import as_text, field_value
from casebook.schemas.replies import OutputFormat, Prediction
from casebook.schemas.values import Row

OutputFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write the answers here: .csv or .jsonl."),
]
Format = Annotated[OutputFormat | None, typer.Option(help="By default, as the file's name says.")]

_TABLE_ROWS = 50
_OTHER_FORMATS = (".xlsx", ".xls", ".parquet", ".tsv", ".json")
_HEADER_BYTES = 1_000_000


@dataclass(frozen=True)
class Destination:
    file: Path | None
    """None for standard output."""
    format: OutputFormat | None = None

    @property
    def flags(self) -> str:
        """Those that name it in a command, after a space."""
        flags = {"-o": self.file, "--format": self.format}
        return "".join(f" {name} {shlex.quote(str(it))}" for name, it in flags.items() if it)

    def check(self, source: Path | None = None) -> None:
        """Refuses a file that could not be written, or is the `source`, before any is spent."""
        if (file := self.file) is None:
            return
        with _writing(file):
            if file.exists() and source and file.samefile(source):
                raise _is_input(file)
            if file.exists() and not file.is_file():
                raise Invalid("unwritable_file", f"{file} is not a regular file. Name another.")
            tempfile.TemporaryFile(dir=file.resolve().parent).close()
        if file.suffix.lower() in _OTHER_FORMATS and not self.format:
            message = f"The answers are CSV or JSONL, and not {file.suffix}. Name a .csv or .jsonl."
            raise Invalid("invalid_field", message)

    def check_for(self, client: Client, job: Job) -> None:
        """The same for a job that exists. Only the name of the file that it read is known."""
        if job.spec.is_scored and self.flags:
            raise Invalid("no_output", "-o and --format are for the answers of a predict job.")
        self.check()
        file = self.file
        if file and file.exists() and file.name == client.dataset(job.spec.dataset).name:
            with _writing(file), file.open("rb") as opened:
                if b"prediction" not in opened.readline(_HEADER_BYTES):
                    raise _is_input(file)

    def deliver(self, job: Job) -> None:
        if self.file:
            with _writing(self.file, f" The answers are kept: casebook output {job.id} -o FILE"):
                job.save_output(self.file.resolve(), self.format)
            note(f"The answers are in {self.file}.")
        elif self.format is None and 0 < (job.progress.rows_to_answer or 0) <= _TABLE_ROWS:
            say(_table(job))
        else:
            _print(job, self.format)


def output(
    job_id: Annotated[str, typer.Argument(metavar="JOB", help="A predict job's id.")],
    output: OutputFile = None,
    format: Format = None,
    url: Url = None,
) -> None:
    """Write or print a predict job's answers. One that has not succeeded gives what it has."""
    destination = Destination(output, format)
    with connect(url) as client:
        job = client.job(job_id)
        destination.check_for(client, job)
        destination.deliver(job)
    if job.status != "succeeded":
        note(views.state(job, url))


def _is_input(file: Path) -> Invalid:
    return Invalid("output_is_input", f"{file} is the file of rows to answer. Give -o another.")


@contextmanager
def _writing(file: Path, advice: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"{file} cannot be written: {error.strerror}.{advice}"
        raise Invalid("unwritable_file", message) from error


def _print(job: Job, format: OutputFormat | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        saved = job.save_output(Path(folder, "output"), format)
        with saved.open("rb") as lines:
            for line in lines:
                if sys.stdout.isatty():
                    say(line.decode().rstrip("\r\n"))
                else:
                    typer.echo(line, nl=False)


def _table(job: Job) -> str:
    fields, rows = job.spec.task.input_fields, list(job.output())
    inputs = [" | ".join(as_text(field_value(row, name)) for name in fields) for row in rows]
    return views.predictions(inputs, list(map(_prediction, rows)))


def _prediction(row: Row) -> Prediction:
    # By position, since their names may have a prefix.
    *_, answer, confidence, source, error = row.values()
    found = Prediction(answer=answer, reply=None, rows=[], confidence=confidence, error=error)
    return found.replace(source=source or found.source)
