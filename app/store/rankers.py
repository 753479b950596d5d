"""Fitted rankers. The first one stored stands, so that every process ranks alike."""

from collections.abc import Callable

from sqlalchemy import Connection, delete, insert, literal, select
from sqlalchemy.exc import IntegrityError

from app.store.database import Database
from app.store.tables import jobs, rankers
from casebook.errors import NotFound
from casebook.retrieval.ranker import Ranker
from casebook.schemas.job import FINISHED

WHOLE_POOL = 0
"""In place of a fold's number. Those start at 1."""


def load_or_fit(db: Database, job_id: str, fold: int, fit: Callable[[], Ranker]) -> Ranker:
    query = select(rankers.c.arrays).where(rankers.c.job_id == job_id, rankers.c.fold == fold)
    with db.reading() as connection:
        stored: bytes | None = connection.scalar(query)
    if stored is None:
        values = {"job_id": job_id, "fold": fold, "arrays": (ranker := fit()).to_bytes()}
        add = db.upsert(rankers).on_conflict_do_nothing().returning(rankers.c.fold)
        try:
            with db.writing() as connection:
                if fold != WHOLE_POOL and _has_ended(connection, job_id):
                    return ranker
                if connection.execute(add, values).first():
                    return ranker
                stored = connection.execute(query).scalar_one()
        except IntegrityError as error:
            raise NotFound("job_not_found", f"The job {job_id} has been deleted.") from error
    return Ranker.from_bytes(stored)


def _has_ended(connection: Connection, job_id: str) -> bool:
    """If not, the job cannot end, and so remove its folds, until this transaction has."""
    status = select(jobs.c.status).where(jobs.c.id == job_id).with_for_update(read=True)
    return connection.scalar(status) in FINISHED


def copy(connection: Connection, job_id: str, source_id: str) -> None:
    """Gives a job another's ranker for the whole pool, if that has one."""
    fitted = select(literal(job_id), rankers.c.fold, rankers.c.arrays).filter_by(
        job_id=source_id, fold=WHOLE_POOL
    )
    connection.execute(insert(rankers).from_select(["job_id", "fold", "arrays"], fitted))


def remove_folds(connection: Connection, job_id: str) -> None:
    connection.execute(
        delete(rankers).where(rankers.c.job_id == job_id, rankers.c.fold != WHOLE_POOL)
    )
