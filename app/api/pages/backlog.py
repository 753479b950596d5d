"""What a `predict` job's report says of its answers."""

from dataclasses import dataclass

from app.store import answers, datasets
from app.store.answers import Answer
from app.store.database import Database
from casebook.prompting.lookup import as_text, field_value
from casebook.schemas.job import Job
from casebook.schemas.replies import Source

_ROWS_SHOWN = 20


@dataclass(frozen=True)
class AnsweredRow:
    number: int
    input: str
    answer: Answer


@dataclass(frozen=True)
class Backlog:
    by_source: dict[Source, int]
    least_sure: list[AnsweredRow]
    failed: list[AnsweredRow]


def backlog_of(db: Database, job: Job) -> Backlog:
    def with_inputs(found: dict[int, Answer]) -> list[AnsweredRow]:
        rows, fields = datasets.rows_at(db, job.spec.dataset, found), job.spec.task.input_fields
        return [
            # A row may have failed for the lack of a field.
            AnsweredRow(
                n, "\n".join(as_text(field_value(rows[n], name)) for name in fields), answer
            )
            for n, answer in found.items()
        ]

    return Backlog(
        answers.by_source(db, job.id),
        with_inputs(answers.least_sure(db, job.id, _ROWS_SHOWN)),
        with_inputs(answers.first_failed(db, job.id, _ROWS_SHOWN)),
    )
