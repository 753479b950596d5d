"""A `predict` job's rows with their answers, as a file that is written while it is sent."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pydantic_core import to_json

from app.rows import BLOCK_ROWS
from app.serving.spreadsheets import spreadsheet_text
from app.store import answers, datasets, jobs
from app.store.answers import Answer
from app.store.database import Database
from casebook.errors import Conflict
from casebook.prompting.text import fold
from casebook.schemas.dataset import Dataset
from casebook.schemas.job import Job
from casebook.schemas.values import Notice, Row

_PREFIX = "casebook_"
_NOT_ANSWERED = Answer(error=Notice(code="not_answered", message="The job has not answered it."))

Block = Iterable[tuple[Row, Answer]]


class Columns(NamedTuple):
    own: Sequence[str]
    added: Sequence[str]

    @classmethod
    def after(cls, own: Sequence[str]) -> "Columns":
        """If any of the added names is taken, all of them get a prefix, as often as it takes."""
        taken, added = set(map(fold, own)), list(Answer._fields)
        while taken.intersection(added):
            added = [_PREFIX + name for name in added]
        return cls(own, added)


class Format(NamedTuple):
    media_type: str
    write: Callable[[Columns, Iterable[Block]], Iterator[bytes]]


def written(db: Database, tenant: str, job: Job, format: Format) -> Iterator[bytes]:
    if job.spec.is_scored:
        message = (
            f"Only a `predict` job has an output, and {job.id} is of the kind `{job.kind}`. Submit "
            f'{{"predict": "{job.id}", "dataset": …}}, or read its /result.'
        )
        raise Conflict("no_output", message)
    dataset = datasets.get(db, tenant, job.spec.dataset)
    return format.write(Columns.after(dataset.fields), _blocks(db, tenant, job, dataset))


def _blocks(db: Database, tenant: str, job: Job, dataset: Dataset) -> Iterator[Block]:
    for start in range(0, dataset.row_count, BLOCK_ROWS):
        span = range(start, min(start + BLOCK_ROWS, dataset.row_count))
        rows, found = datasets.rows_at(db, dataset.id, span), answers.of_rows(db, job.id, span)
        # If the job has been deleted, the reply must break off, and not end as if it were whole.
        jobs.status_of(db, tenant, job.id)
        yield [(rows[number], found.get(number, _NOT_ANSWERED)) for number in span]


def _as_jsonl(columns: Columns, blocks: Iterable[Block]) -> Iterator[bytes]:
    for block in blocks:
        rows = (row | dict(zip(columns.added, answer, strict=True)) for row, answer in block)
        yield b"".join(to_json(row) + b"\n" for row in rows)


def _as_csv(columns: Columns, blocks: Iterable[Block]) -> Iterator[bytes]:
    header = _csv_lines([[*columns.own, *columns.added]])
    for block in blocks:
        lines = ([*map(row.get, columns.own), *_cells(answer)] for row, answer in block)
        yield header + _csv_lines(lines)
        header = b""


def _cells(answer: Answer) -> list[str | None]:
    prediction, confidence, source, error = answer
    chance = None if confidence is None else f"{confidence:.4f}"
    return [prediction, chance, source, f"{error.code}: {error.message}" if error else None]


def _csv_lines(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(spreadsheet_text, line) for line in lines)
    return text.getvalue().encode()


FORMATS = {"csv": Format("text/csv", _as_csv), "jsonl": Format("application/x-ndjson", _as_jsonl)}
