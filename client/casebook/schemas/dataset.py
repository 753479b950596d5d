"""A stored dataset."""

import re
from datetime import datetime

from casebook.schemas.values import Value

DATASET_ID = re.compile(r"ds_[0-9a-f]+")


class Dataset(Value):
    id: str
    name: str
    row_count: int
    fields: list[str]
    created_at: datetime
