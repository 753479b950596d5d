"""A job's history: one event per round, warning and change of state."""

from typing import Any

from sqlalchemy import Connection, insert, select

from app.domain.job import Event
from app.store.database import Database
from app.store.paging import Page, Window, read_page
from app.store.tables import events


def add(db: Database, connection: Connection, job_id: str, kind: str, /, **data: Any) -> None:
    connection.execute(insert(events).values(job_id=job_id, type=kind, at=db.now, data=data))


def page(db: Database, job_id: str, window: Window) -> Page[Event]:
    query = select(*events.c[*Event.model_fields]).where(events.c.job_id == job_id)
    return read_page(db, query, events.c.id, window, lambda row: Event(**row))
