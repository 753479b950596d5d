"""The rows that a request names, whether stored or inline."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.datasets.read import checked_rows
from app.store import datasets
from app.store.database import Database
from casebook._domain.errors import CasebookError
from casebook._domain.values import Row


@dataclass(frozen=True)
class Source:
    name: str
    """The request's field that named it."""
    id: str
    rows: Sequence[Row]
    inline: datasets.Packed | None = None


def open_source(db: Database, tenant: str, name: str, given: str | list[Row]) -> Source:
    if isinstance(given, str):
        return Source(name, given, datasets.all_rows(db, datasets.get(db, tenant, given, name).id))
    try:
        packed = datasets.pack(name, checked_rows(given))
    except CasebookError as error:
        error.param = name
        raise
    return Source(name, packed.id, given, packed)
