"""Rows in the forms that Python programs hold them."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from casebook.schemas.dataset import DATASET_ID, Dataset


class DataFrame(Protocol):
    """A data frame of pandas or Polars, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


Data = str | os.PathLike[str] | Dataset | Iterable[Mapping[str, Any]] | DataFrame
"""A file, a stored dataset or its id, rows, or a data frame."""


def as_source(data: Data) -> str | Path | list[Any]:
    """Turns data into a dataset's id, a file to upload, or rows."""
    if isinstance(data, Dataset):
        return data.id
    if isinstance(data, str | os.PathLike):
        return data if isinstance(data, str) and DATASET_ID.fullmatch(data) else Path(data)
    return as_rows(data)


def as_rows(data: Any) -> list[Any]:
    if hasattr(data, "iloc"):
        # Only this makes null of every kind of missing value that pandas has.
        return list(
            json.loads(data.to_json(orient="records", date_format="iso", double_precision=15))
        )
    for method in ("to_dicts", "to_pylist"):
        if hasattr(data, method):
            return list(getattr(data, method)())
    if isinstance(data, Mapping | str):
        raise TypeError("Give a list of rows, each a dict of its fields, or a data frame.")
    return [dict(row) if isinstance(row, Mapping) else row for row in data]
