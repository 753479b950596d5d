"""Fitted rankers. The first one stored stands, so that every process ranks alike."""

from collections.abc import Callable

from sqlalchemy import Connection, delete, insert, literal, select, update
from sqlalchemy.exc import IntegrityError

from app.store.database import Database
from app.store.tables import jobs, rankers
from casebook.errors import NotFound
from casebook.retrieval.ranker import Ranker
from casebook.schemas.job import FINISHED

WHOLE_POOL = 0
"""In place of a fold's number. Those start at 1."""
JOINED_POOL = -1
"""The same for the pool with the rows that join it once its job succeeds."""


def load_or_fit(db: Database, job_id: str, fold: int, fit: Callable[[], Ranker]) -> Ranker:
    query = select(rankers.c.arrays).where(rankers.c.job_id == job_id, rankers.c.fold == fold)
    with db.reading() as connection:
        stored: bytes | None = connection.scalar(query)
    if stored is None:
        values = {"job_id": job_id, "fold": fold, "arrays": (ranker := fit()).to_bytes()}
        add = db.upsert(rankers).on_conflict_do_nothing().returning(rankers.c.fold)
        try:
            with db.writing() as connection:
                if fold != WHOLE_POOL and not _is_wanted(connection, job_id, fold):
                    return ranker
                if connection.execute(add, values).first():
                    return ranker
                stored = connection.execute(query).scalar_one()
        except IntegrityError as error:
            raise NotFound("job_not_found", f"The job {job_id} has been deleted.") from error
    return Ranker.from_bytes(stored)


def replace(db: Database, job_id: str, fold: int, ranker: Ranker) -> None:
    """Stores it in place of one that ranks alike."""
    change = update(rankers).filter_by(job_id=job_id, fold=fold).values(arrays=ranker.to_bytes())
    with db.writing() as connection:
        connection.execute(change)


def _is_wanted(connection: Connection, job_id: str, fold: int) -> bool:
    """Whether the job still needs this fold's ranker.

    The job cannot end, and so remove its folds, until this transaction has.
    """
    query = select(jobs.c.status).where(jobs.c.id == job_id).with_for_update(read=True)
    status = connection.scalar(query)
    return status not in FINISHED or (fold == JOINED_POOL and status == "succeeded")


def copy(connection: Connection, job_id: str, source_id: str, fold: int) -> None:
    """Gives a job one of another's rankers, if that is stored, for its own whole pool."""
    fitted = select(literal(job_id), literal(WHOLE_POOL), rankers.c.arrays).filter_by(
        job_id=source_id, fold=fold
    )
    connection.execute(insert(rankers).from_select(["job_id", "fold", "arrays"], fitted))


def remove_unserved(connection: Connection, job_id: str, has_succeeded: bool) -> None:
    """Leaves an ended job only the ranker that it serves."""
    ours = rankers.c.job_id == job_id
    joined = select(rankers.c.fold).where(ours, rankers.c.fold == JOINED_POOL)
    kept = JOINED_POOL if has_succeeded and connection.scalar(joined) else WHOLE_POOL
    connection.execute(delete(rankers).where(ours, rankers.c.fold != kept))
