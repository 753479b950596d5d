"""Keyset paging, for every list."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Column, RowMapping, Select

from app.store.database import Database
from casebook.errors import Invalid
from casebook.schemas.replies import Page

T = TypeVar("T")


@dataclass(frozen=True)
class Window:
    limit: int = 100
    cursor: str | None = None

    def position(self) -> int:
        """The cursor of a numbered list."""
        cursor = self.cursor or "0"
        if not (cursor.isdecimal() and len(cursor) < 19):
            raise Invalid("invalid_cursor", "Pass the `next` of an earlier page.", "cursor")
        return int(cursor)


def read_page(
    db: Database,
    query: Select[Any],
    key: Column[Any],
    window: Window,
    build: Callable[[RowMapping], T],
    *,
    newest_first: bool = False,
) -> Page[T]:
    if window.cursor:
        cursor = window.position() if key.type.python_type is int else window.cursor
        query = query.where(key < cursor if newest_first else key > cursor)
    query = query.order_by(key.desc() if newest_first else key).limit(window.limit + 1)
    with db.reading() as connection:
        rows = connection.execute(query).mappings().all()
    shown = rows[: window.limit]
    more = len(rows) > len(shown)
    return Page(data=[build(row) for row in shown], next=str(shown[-1][key.name]) if more else None)
