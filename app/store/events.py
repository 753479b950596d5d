"""A job's history: one event per round, warning and change of state."""

from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Executable, insert, select

from app.store.database import Database
from app.store.paging import Window, read_page
from app.store.tables import events
from casebook.schemas.job import Event
from casebook.schemas.replies import Page


def add(db: Database, connection: Connection, job_id: str, kind: str, /, **data: Any) -> None:
    connection.execute(_insert(db), {"job_id": job_id, "type": kind, "data": data})


@lru_cache(maxsize=1)
def _insert(db: Database) -> Executable:
    """The statement that stores events. Building it each round would cost as much as running it."""
    return insert(events).values(at=db.now)


def page(db: Database, job_id: str, window: Window) -> Page[Event]:
    query = select(*events.c[*Event.model_fields]).where(events.c.job_id == job_id)
    return read_page(db, query, events.c.id, window, lambda row: Event(**row))


def rounds(db: Database, job_id: str, most: int) -> list[dict[str, Any]]:
    """The data of about `most` evenly spaced rounds, the first and the last among them."""
    every = select(events.c.id).where(events.c.job_id == job_id, events.c.type == "round")
    with db.reading() as connection:
        ids = connection.scalars(every.order_by(events.c.id)).all()
        spaced = {*ids[:: len(ids) // most + 1], *ids[-1:]}
        query = select(events.c.data).where(events.c.id.in_(spaced)).order_by(events.c.id)
        return list(connection.scalars(query))
