"""The output of `predict` jobs: an answer or an error for each row that is done."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, select

from app.rows import BLOCK_ROWS
from app.store.database import Database
from app.store.tables import answers
from casebook.schemas.replies import Source
from casebook.schemas.values import Notice


class Answer(NamedTuple):
    """What a row gets. The fields are the output's columns."""

    prediction: str | None = None
    confidence: float | None = None
    source: Source | None = None
    error: Notice | None = None


class Answered(NamedTuple):
    row: int
    digest: bytes | None
    """Of its job and its input, if it is the first row to have that input."""
    answer: Answer


class Tally(NamedTuple):
    done: dict[int, int]
    """By block, how many rows have an answer or an error."""
    failed: int


_ANSWER = answers.c[*Answer._fields]
_OF_JOB = answers.c.job_id == bindparam("job")
_ROWS = select(answers.c.row, *_ANSWER).where(_OF_JOB)
_IN_SPAN = _ROWS.where(answers.c.row >= bindparam("start"), answers.c.row < bindparam("stop"))
_FIRST_ROWS = select(answers.c.digest, *_ANSWER).where(
    answers.c.digest.in_(bindparam("digests", expanding=True))
)


def add(db: Database, connection: Connection, job_id: str, new: Sequence[Answered]) -> None:
    """Rows that are there already stay as they are, so it may be repeated."""
    values = [
        {"job_id": job_id, "row": row, "digest": digest, **answer._asdict()}
        | {"error": answer.error and answer.error.model_dump()}
        for row, digest, answer in new
    ]
    if values:
        statement = db.upsert(answers).on_conflict_do_nothing(index_elements=["job_id", "row"])
        connection.execute(statement, values)


def of_rows(db: Database, job_id: str, span: range) -> dict[int, Answer]:
    given = {"job": job_id, "start": span.start, "stop": span.stop}
    with db.reading() as connection:
        return {row: _answer(*rest) for row, *rest in connection.execute(_IN_SPAN, given)}


def of_inputs(db: Database, digests: Collection[bytes]) -> dict[bytes, Answer]:
    """The answers of those of the inputs that an earlier row had."""
    with db.reading() as connection:
        found = connection.execute(_FIRST_ROWS, {"digests": list(digests)})
        return {digest: _answer(*rest) for digest, *rest in found}


def tally(db: Database, job_id: str) -> Tally:
    block = (answers.c.row // BLOCK_ROWS).label("block")
    query = select(block, func.count(), func.count(answers.c.error)).where(_OF_JOB)
    with db.reading() as connection:
        blocks = connection.execute(query.group_by("block"), {"job": job_id}).all()
    return Tally({number: done for number, done, _ in blocks}, sum(each[2] for each in blocks))


def by_source(db: Database, job_id: str) -> dict[Source, int]:
    """Counts the rows that have an answer."""
    source = answers.c.source
    query = select(source, func.count()).where(_OF_JOB, source.is_not(None)).group_by(source)
    with db.reading() as connection:
        return {row[0]: row[1] for row in connection.execute(query, {"job": job_id})}


def least_sure(db: Database, job_id: str, count: int) -> dict[int, Answer]:
    """By row, from the lowest confidence up. A row that repeats an earlier one is left out."""
    has_own = answers.c.confidence.is_not(None) & answers.c.digest.is_not(None)
    return _first(db, job_id, _ROWS.where(has_own).order_by(answers.c.confidence), count)


def first_failed(db: Database, job_id: str, count: int) -> dict[int, Answer]:
    return _first(db, job_id, _ROWS.where(answers.c.error.is_not(None)), count)


def _first(db: Database, job_id: str, query: Select[Any], count: int) -> dict[int, Answer]:
    query = query.order_by(answers.c.row).limit(count)
    with db.reading() as connection:
        found = connection.execute(query, {"job": job_id})
        return {e.row: _answer(e.prediction, e.confidence, e.source, e.error) for e in found}


def _answer(
    prediction: str | None, confidence: float | None, source: Source | None, error: Any
) -> Answer:
    return Answer(prediction, confidence, source, error and Notice(**error))
