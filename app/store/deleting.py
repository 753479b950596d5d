"""Deletes jobs: one by itself, or all that use a dataset, along with that dataset."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, exists, select
from sqlalchemy.exc import IntegrityError

from app.store import quotas
from app.store.database import Database
from app.store.datasets import users
from app.store.erasing import note_deletion
from app.store.tables import aliases, calls, datasets, job_datasets, job_inputs, jobs
from casebook.errors import Conflict
from casebook.schemas.job import FINISHED

_AGAINST = job_inputs.c.spec["against"].as_string()


def remove_job(db: Database, job_id: str) -> None:
    """Deletes a job. Its worker, if it has one, stops at its next write."""
    try:
        with db.writing() as connection:
            _remove_jobs(connection, [job_id])
            note_deletion(db, connection)
    except IntegrityError as error:
        names = _aliases_of(db, [job_id])
        message = f"This job is served as {names}. Move or delete that alias first."
        raise Conflict("job_in_use", message) from error


def remove_with_jobs(db: Database, tenant: str, dataset_id: str) -> None:
    """Deletes a dataset and the jobs that use it, or else nothing."""
    job_ids: list[str] = []
    try:
        with db.writing() as connection:
            # Submitting takes this lock too, so no job comes to use the dataset meanwhile.
            quotas.lock(db, connection, tenant)
            job_ids = users(connection, dataset_id)
            _remove_jobs(connection, job_ids)
            connection.execute(delete(datasets).where(datasets.c.id == dataset_id))
            note_deletion(db, connection)
    except IntegrityError as error:
        message = (
            f"A job that uses this dataset is served as {_aliases_of(db, job_ids)}, so nothing was "
            "deleted. Move that alias to a revision on other rows, or delete it."
        )
        raise Conflict("job_in_use", message) from error


def _remove_jobs(connection: Connection, job_ids: Sequence[str]) -> None:
    """Also removes the replies to their prompts, and the inline rows that no other job uses."""
    comparing = (
        select(jobs.c.id, _AGAINST)
        .join(job_inputs)
        .where(jobs.c.status.not_in(FINISHED), jobs.c.id.not_in(job_ids), _AGAINST.in_(job_ids))
    )
    if other := connection.execute(comparing.limit(1)).first():
        message = f"The evaluation {other[0]} is against {other[1]}. Wait for it, or cancel it."
        raise Conflict("job_in_use", message)
    used = select(job_datasets.c.dataset_id).where(job_datasets.c.job_id.in_(job_ids))
    inline = select(datasets.c.id).where(datasets.c.id.in_(used), datasets.c.inline)
    # Locked, or two jobs that go at once would each leave their rows to the other.
    dataset_ids = connection.scalars(inline.order_by(datasets.c.id).with_for_update()).all()
    connection.execute(delete(jobs).where(jobs.c.id.in_(job_ids)))
    # An evaluation against one of them showed its rows, so those replies may quote them.
    compared = select(job_inputs.c.job_id).where(_AGAINST.in_(job_ids))
    connection.execute(delete(calls).where(calls.c.job_id.in_(compared), calls.c.against))
    is_used = exists().where(job_datasets.c.dataset_id == datasets.c.id)
    connection.execute(delete(datasets).where(datasets.c.id.in_(dataset_ids), ~is_used))


def _aliases_of(db: Database, job_ids: Sequence[str]) -> str:
    query = select(aliases.c.name).where(aliases.c.job_id.in_(job_ids)).order_by(aliases.c.name)
    with db.reading() as connection:
        return ", ".join(connection.scalars(query))
