"""The way in for a dataset: picks the reader by content, and checks every row."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO, BinaryIO

from bs4.dammit import UnicodeDammit

from app.datasets.files.delimited import read_delimited
from app.datasets.files.json_rows import read_json
from app.datasets.files.sizes import check_bytes, check_row_count, row_too_long
from app.datasets.files.xlsx import read_xlsx
from app.datasets.values import check_field_count, inside, measure, too_long
from casebook.errors import Invalid
from casebook.schemas import limits
from casebook.schemas.values import Row

_FORMATS = "CSV, TSV, JSON, JSONL, XLSX or Parquet"
_ENCODINGS = (None, "utf-8", "utf-16le", "utf-16be", "cp1252")
_NO_TEXT = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1\x15"
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"\x1f\x8b": "packed with gzip",
    b"%PDF-": "a PDF",
}
_JSON_START = re.compile(r"""\s*(\{\s*["'}]|\[\s*[\[\]{]|\["[^\r\n]*\][ \t]*[\r\n]+\[")""")
_FENCE = re.compile(r"```\w*(?=[\r\n])")
_LINE_SUFFIXES = (".jsonl", ".ndjson")


def read_rows(file: BinaryIO, filename: str) -> Iterator[Row]:
    """The rows of a seekable file. A refusal can come at any row, so store them all or none."""
    check_bytes(file.seek(0, io.SEEK_END), "The file")
    yield from _checked(_read(file, filename.lower()))


def checked_rows(rows: Iterable[object]) -> Iterator[Row]:
    """The same checks, for rows that were posted as JSON."""
    return _checked((f"Row {number}", row) for number, row in enumerate(rows))


def is_packed(file: IO[bytes]) -> bool:
    """Whether it is compressed, so that its size says nothing of the memory that it takes."""
    return _magic(file).startswith((_ZIP, _PARQUET))


def _magic(file: IO[bytes]) -> bytes:
    file.seek(0)
    magic = file.read(5)
    file.seek(0)
    return magic


def _read(file: BinaryIO, filename: str) -> Iterator[tuple[str, object]]:
    magic = _magic(file)
    if magic.startswith(_ZIP):
        return read_xlsx(file)
    if magic == _PARQUET:
        from app.datasets.files.parquet import read_parquet

        return read_parquet(file)
    for start, what in _OTHER_FILES.items():
        if magic.startswith(start):
            raise Invalid("unsupported_file", f"The file is {what}. Send it as {_FORMATS}.")
    text = _unfenced(_decode(file.read()))
    if _JSON_START.match(text) or (
        filename.endswith((".json", *_LINE_SUFFIXES)) and re.search(r"(?m)^\s?[\[{]", text)
    ):
        return read_json(text, one_per_line=filename.endswith(_LINE_SUFFIXES))
    return read_delimited(text)


def _decode(content: bytes) -> str:
    if content in _NO_TEXT:
        return ""
    read = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    # Any other encoding is a guess, and a wrong one would change the rows unseen.
    if read.contains_replacement_characters or read.original_encoding not in _ENCODINGS:
        raise Invalid(
            "unreadable_text",
            f"The file is not text in UTF-8, UTF-16 or Windows-1252. Send {_FORMATS}, "
            "with text saved as UTF-8.",
        )
    return read.unicode_markup or ""


def _unfenced(text: str) -> str:
    """Rows that a chat model wrote are often saved with their Markdown fence."""
    opening = _FENCE.match(text)
    return text[opening.end() :].rstrip().removesuffix("```") if opening else text


def _checked(rows: Iterable[tuple[str, object]]) -> Iterator[Row]:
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
        value_size += _row_size(row, where)
        # A table names its fields once, but each stored row repeats them.
        check_bytes(max(value_size, name_size), "Unpacked into rows, the dataset")
        yield row
    if not count:
        raise Invalid(
            "empty_dataset",
            "The dataset has no rows. A table needs a header, and at least one row below it.",
        )


def _row_size(row: Row, where: str) -> int:
    """Checks the row's values, and counts the characters in them."""
    total = 0
    for name, value in row.items():
        size = measure(value, inside(where, name), depth=1)
        if size > limits.VALUE_CHARACTERS:
            raise too_long(inside(where, name))
        total += size
    if total > limits.ROW_CHARACTERS:
        raise row_too_long(where)
    return total
