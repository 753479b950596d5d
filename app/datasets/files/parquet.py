"""Parquet. Imported only when such a file arrives, since pyarrow is slow to load."""

import json
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import BinaryIO
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.datasets.files.sizes import check_bytes, check_row_count
from app.datasets.files.table import check_names
from casebook.errors import Invalid

_UNPACKED = "Unpacked, the Parquet file"
_UNLABELLED = -1


def read_parquet(file: BinaryIO) -> Iterator[tuple[str, object]]:
    try:
        parquet = pq.ParquetFile(file)
        check_names(parquet.schema_arrow.names, "The file")
        _check_size(file, parquet)
        features = _features_of(parquet.schema_arrow.metadata)
        batches = parquet.iter_batches(batch_size=1024, use_threads=False)
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            yield f"Row {number}", _with_names(_as_json(row), features)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise Invalid(
            "broken_file", f"The Parquet file cannot be read ({error!s:.200}). Write it again."
        ) from None


def _check_size(file: BinaryIO, parquet: pq.ParquetFile) -> None:
    metadata = parquet.metadata
    check_row_count(metadata.num_rows)
    columns = [metadata.schema.column(i) for i in range(metadata.num_columns)]
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    check_bytes(sum(group.total_byte_size for group in groups), _UNPACKED)
    # A scan holds a page at a time. It raises on damage that would abort the process in column().
    check_row_count(parquet.scan_contents())
    chunks = [(column, group.column(i)) for group in groups for i, column in enumerate(columns)]
    # A run of equal values packs into a few bytes, so the values are counted too.
    sizes = (
        max(chunk.total_uncompressed_size, chunk.num_values * max(column.length, 8))
        for column, chunk in chunks
    )
    check_bytes(sum(sizes), _UNPACKED)
    # A string that repeats is stored once. Read that way, its copies can be counted unmade.
    packed = pq.ParquetFile(file, read_dictionary=[column.path for column in columns])
    size = 0
    for group in range(len(groups)):
        table = packed.read_row_group(group, use_threads=False)
        size += sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks)
        check_bytes(size, _UNPACKED)


def _text_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.DictionaryArray) and array.dictionary.type in (pa.utf8(), pa.binary()):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if hasattr(array, "values") else 0


def _as_json(value: object) -> object:
    if isinstance(value, dict):
        return {name: _as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return str(value) if isinstance(value, date | time | timedelta | Decimal | UUID) else value


def _features_of(metadata: Mapping[bytes, bytes] | None) -> object:
    """Hugging Face stores a label as a number, and its name in this description of the columns."""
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
