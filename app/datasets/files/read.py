"""The way in for a dataset: picks the reader by content, and checks every row."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import IO, BinaryIO, NamedTuple

from app.datasets.files.decoding import decode
from app.datasets.files.delimited import read_delimited
from app.datasets.files.json_rows import read_json
from app.datasets.files.json_shapes import Placed
from app.datasets.files.json_start import LINE_SUFFIXES, is_json
from app.datasets.files.sizes import check_bytes, check_row_count, row_size
from app.datasets.files.xlsx import read_xlsx
from app.datasets.values import check_field_count, measure
from casebook.errors import Invalid
from casebook.schemas import limits
from casebook.schemas.values import Row

_FORMATS = "CSV, TSV, JSON, JSONL, XLSX or Parquet"
_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1\x15"
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"\x1f\x8b": "packed with gzip",
    b"%PDF-": "a PDF",
}
_FENCE = re.compile(r"```\w*(?=[\r\n])")


class OpenedFile(NamedTuple):
    rows: Iterator[Row]
    """A refusal can come at any row, so store them all or none."""
    encoding: str | None
    """None if the file is not text."""


def open_rows(
    file: BinaryIO,
    filename: str,
    encoding: str | None = None,
    longest: int = limits.VALUE_CHARACTERS,
) -> OpenedFile:
    """The rows of a seekable file, whose values may have `longest` characters.

    `encoding` is for text, and otherwise plays no part.
    """
    check_bytes(file.seek(0, io.SEEK_END), "The file")
    if is_packed(file):
        return OpenedFile(_checked(_packed_rows(file), longest), None)
    for start, what in _OTHER_FILES.items():
        if _magic(file).startswith(start):
            raise Invalid("unsupported_file", f"The file is {what}. Send it as {_FORMATS}.")
    text, used = decode(file.read(), encoding)
    return OpenedFile(_checked(_text_rows(_unfenced(text), filename.lower()), longest), used)


def checked_rows(rows: Iterable[object], longest: int = limits.VALUE_CHARACTERS) -> Iterator[Row]:
    """The same checks, for rows that were posted as JSON."""
    return _checked(((f"Row {number}", row) for number, row in enumerate(rows)), longest)


def is_packed(file: IO[bytes]) -> bool:
    """Whether it is compressed, so that its size says nothing of the memory that it takes."""
    return _magic(file).startswith((_ZIP, _PARQUET))


def _magic(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(5)
    file.seek(0)
    return magic


def _packed_rows(file: BinaryIO) -> Placed:
    if _magic(file).startswith(_ZIP):
        return read_xlsx(file)
    from app.datasets.files.parquet import read_parquet

    return read_parquet(file)


def _text_rows(text: str, filename: str) -> Placed:
    if is_json(text, filename):
        return read_json(text, one_per_line=filename.endswith(LINE_SUFFIXES))
    return read_delimited(text)


def _unfenced(text: str) -> str:
    """Rows that a chat model wrote are often saved with their Markdown fence."""
    opening = _FENCE.match(text)
    return text[opening.end() :].rstrip().removesuffix("```") if opening else text


def _checked(rows: Iterable[tuple[str, object]], longest: int) -> Iterator[Row]:
    count = value_size = name_size = 0
    fields: set[str] = set()
    for count, (where, row) in enumerate(rows, 1):
        check_row_count(count)
        if not isinstance(row, dict):
            raise Invalid(
                "invalid_row",
                f'{where} is not an object. Write each row as {{"field": "value", ...}}.',
            )
        check_field_count(len(row), where)
        if not fields.issuperset(row):
            for name in row:
                measure(name, f"A field name in {where}")
            fields.update(row)
            check_field_count(len(fields), f"{where}, with the rows before it,")
        name_size += sum(map(len, row)) + len(row)
        value_size += row_size(row, where, longest)
        # A table names its fields once, but each stored row repeats them.
        check_bytes(max(value_size, name_size), "Unpacked into rows, the dataset")
        yield row
    if not count:
        raise Invalid(
            "empty_dataset",
            "The dataset has no rows. A table needs a header, and at least one row below it.",
        )
