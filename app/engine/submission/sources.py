"""The rows that a request names, whether stored or inline."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.datasets.files.sizes import row_size
from app.rows import Packed
from app.store import datasets
from app.store.database import Database
from casebook.errors import TooLarge
from casebook.schemas import limits
from casebook.schemas.values import Row


@dataclass(frozen=True)
class Source:
    name: str
    """The request's field that named it."""
    id: str
    rows: Packed
    inline: datasets.NewDataset | None = None

    def check_lengths(self) -> None:
        """Refuses a value that is too long, which rows that were stored as a backlog may hold."""
        try:
            for number in self.rows.larger_than(limits.VALUE_CHARACTERS):
                row_size(self.rows[number], f"Row {number}")
        except TooLarge as error:
            error.param = self.name
            raise


def open_source(db: Database, tenant: str, name: str, given: str | Sequence[Row]) -> Source:
    """Opens a stored dataset, or inline rows.

    Rows must have been checked, as those of a request's body are.
    """
    if isinstance(given, str):
        return Source(name, given, datasets.all_rows(db, datasets.get(db, tenant, given, name).id))
    new = datasets.NewDataset(name, given if isinstance(given, Packed) else Packed.of(given))
    return Source(name, new.id, new.rows, new)
