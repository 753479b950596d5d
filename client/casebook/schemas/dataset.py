"""A stored dataset."""

from datetime import datetime

from casebook.schemas.values import Value


class Dataset(Value):
    id: str
    name: str
    row_count: int
    fields: list[str]
    created_at: datetime
