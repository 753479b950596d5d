"""Parquet. Imported only when such a file arrives, since pyarrow is slow to load."""

import json
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import BinaryIO
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq

from app.datasets.files.sizes import check_row_count
from app.datasets.files.table import check_names
from app.datasets.values import check_field_count
from casebook.errors import Invalid

_UNLABELLED = -1


def read_parquet(file: BinaryIO) -> Iterator[tuple[str, object]]:
    try:
        parquet = pq.ParquetFile(file)
        check_field_count(len(parquet.schema_arrow), "The file")
        check_names(parquet.schema_arrow.names, "The file")
        check_row_count(parquet.metadata.num_rows)
        features = _features_of(parquet.schema_arrow.metadata)
        batches = parquet.iter_batches(batch_size=64, use_threads=False)
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            yield f"Row {number}", _with_names(_as_json(row), features)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise Invalid(
            "broken_file", f"The Parquet file cannot be read ({error!s:.200}). Write it again."
        ) from None


def _as_json(value: object) -> object:
    if isinstance(value, dict):
        return {name: _as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return str(value) if isinstance(value, date | time | timedelta | Decimal | UUID) else value


def _features_of(metadata: Mapping[bytes, bytes] | None) -> object:
    """Reads Hugging Face's description of the columns, which names the labels' numbers."""
    try:
        return json.loads((metadata or {})[b"huggingface"])["info"]["features"]
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


def _with_names(value: object, feature: object) -> object:
    """The value, with each `ClassLabel` in it named."""
    match value, feature:
        case list(items), [inner] | {"_type": str(), "feature": inner}:
            return [_with_names(item, inner) for item in items]
        # A sequence of objects is stored as an object of lists.
        case dict(), {"_type": "Sequence", "feature": dict(inner)}:
            return _with_names(value, {name: [each] for name, each in inner.items()})
        case dict(fields), dict(inner):
            return {name: _with_names(item, inner.get(name)) for name, item in fields.items()}
        case int(number), {"_type": "ClassLabel", "names": list(labels)}:
            if number == _UNLABELLED:
                return None
            return labels[number] if 0 <= number < len(labels) else number
    return value
