"""Webhook messages. Each is stored with the change that it tells of, and stays until it is sent."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from app.store import events
from app.store.database import Database, new_id
from app.store.tables import deliveries, job_inputs, jobs
from casebook.schemas.job import Status
from casebook.schemas.values import Notice


@dataclass(frozen=True)
class Delivery:
    id: str
    job_id: str
    status: Status
    error: dict[str, str] | None
    at: float
    attempts: int
    """This one included."""
    tenant: str


def add(db: Database, connection: Connection, job_id: str, status: Status, error: Any) -> None:
    """Stores a message about the job's new status, if the job has a webhook."""
    url = select(job_inputs.c.spec["webhook", "url"].as_string()).filter_by(job_id=job_id)
    if connection.scalar(url):
        told = {"job_id": job_id, "status": status, "error": error, "at": db.now}
        connection.execute(
            insert(deliveries).values(id=new_id("msg"), attempts=0, due_at=db.now, **told)
        )


def claim(db: Database, seconds: float, without: list[str]) -> Delivery | None:
    """The oldest that is due, but for the tenants `without`. It is due again after `seconds`."""
    is_due = deliveries.c.due_at <= db.now
    oldest = (
        select(deliveries.c.id, jobs.c.tenant)
        .join(jobs)
        .where(is_due, jobs.c.tenant.not_in(without))
        .order_by(deliveries.c.due_at)
    )
    with db.reading() as connection:
        found = connection.execute(oldest.limit(1)).first()
    if found is None:
        return None
    with db.writing() as connection:
        row = connection.execute(
            update(deliveries)
            .where(deliveries.c.id == found.id, is_due)
            .values(due_at=db.now + seconds, attempts=deliveries.c.attempts + 1)
            .returning(*deliveries.c["id", "job_id", "status", "error", "at", "attempts"])
        ).first()
    return Delivery(**row._asdict(), tenant=found.tenant) if row else claim(db, seconds, without)


def postpone(db: Database, delivery: Delivery, seconds: float) -> None:
    with db.writing() as connection:
        connection.execute(
            update(deliveries).filter_by(id=delivery.id).values(due_at=db.now + seconds)
        )


def remove(db: Database, delivery: Delivery, failure: Notice | None = None) -> None:
    """Removes a message that is sent or given up. A `failure` goes into the job's events."""
    with db.writing() as connection:
        if connection.execute(delete(deliveries).filter_by(id=delivery.id)).rowcount and failure:
            events.add(db, connection, delivery.job_id, "warning", **failure.model_dump())
