"""A stored dataset."""

import re
from datetime import datetime

from pydantic import Field

from casebook.schemas.values import Value

DATASET_ID = re.compile(r"ds_[0-9a-f]+")


class Dataset(Value):
    id: str
    name: str
    row_count: int
    fields: list[str]
    created_at: datetime


class FoundDataset(Dataset):
    """A dataset that holds a text which was searched for."""

    rows: list[int]
    """The numbers of the first 100 rows that hold it."""
    jobs: list[str]
    """The ids of the jobs that use the dataset."""


class UploadedDataset(Dataset):
    """The reply to an upload. It equals the dataset as it is read later."""

    encoding: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """In which a text file was read. It is not stored."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dataset) and all(
            getattr(self, name) == getattr(other, name) for name in Dataset.model_fields
        )
