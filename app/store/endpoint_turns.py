"""Spaces the serving calls to a named endpoint, over all processes."""

from sqlalchemy import select

from app.store.database import Database
from app.store.tables import endpoint_turns as turns


def take(db: Database, endpoint: str, spacing: float) -> float:
    """Takes the endpoint's turn and gives 0, or else gives the seconds until the next."""
    taken = {"next_at": db.now + spacing}
    statement = (
        db.upsert(turns)
        .values(endpoint=endpoint, **taken)
        .on_conflict_do_update(
            index_elements=["endpoint"], set_=taken, where=turns.c.next_at <= db.now
        )
        .returning(turns.c.endpoint)
    )
    with db.writing_once() as connection:
        if connection.execute(statement).all():
            return 0
        wait = connection.scalar(
            select(turns.c.next_at - db.now).where(turns.c.endpoint == endpoint)
        )
    return max(wait or 0, 0.001)
