"""CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

from app.datasets import names
from app.datasets.files.sizes import row_too_long
from app.datasets.files.table import HEAD, Line, filled, find_header, table_rows
from casebook.errors import Invalid, TooLarge
from casebook.schemas import limits
from casebook.schemas.values import Row

_SEPARATORS = "\t,;|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r{0,2}\n|\r)|[^\r\n]+")
"""A CSV that was written in text mode on Windows has two carriage returns on each line."""

# The module's own limit, which can only be set for the whole process, is less than a row may have.
csv.field_size_limit(limits.ROW_CHARACTERS)


@dataclass(frozen=True)
class _Dialect:
    separator: str
    padded: bool = False
    """A space follows each separator."""
    quoting: bool = True


def read_delimited(text: str) -> Iterator[tuple[str, Row]]:
    hint = _EXCEL_HINT.match(text)
    start = hint.end() if hint else 0
    separators = hint[1] if hint and hint[1] != '"' else _SEPARATORS
    dialects = [_Dialect(each, padded) for each in separators for padded in (False, True)]
    if "\t" in separators and _is_plain_tsv(text, start):
        dialects[:2] = [replace(dialects[0], quoting=False)]
    dialect = max(dialects, key=lambda each: _fit(_head(text, start, each)))
    return table_rows(lambda: _lines(text, start, dialect))


def _is_plain_tsv(text: str, start: int) -> bool:
    """Many programs write TSV with no quoting, where a quote mark is just a character."""
    if '"' not in text or "\t" not in text:
        return False
    tabs = (found[0].count("\t") for found in _LINE.finditer(text, start) if found[0].strip())
    if len(set(dropwhile(lambda count: not count, tabs))) > 1:
        return False
    # Each line is a whole row, so quoting is at fault if it fails, or joins lines.
    try:
        return any("\n" in "".join(cells) for _, cells in _lines(text, start, _Dialect("\t")))
    except (Invalid, TooLarge):
        return True


def _head(text: str, start: int, dialect: _Dialect) -> list[Line]:
    """The first lines, as far as they can be read in this dialect."""
    head: list[Line] = []
    with suppress(Invalid, TooLarge):
        head.extend(islice(filled(_lines(text, start, dialect)), HEAD))
    return head


def _fit(head: list[Line]) -> tuple[int, ...]:
    """Higher for the dialect that makes a better table of the first lines."""
    if not head:
        return ()
    at = find_header(head)
    header = head[at].cells
    if len(header) == 1:
        return (0, 0, len(head))
    even = sum(len(cells) == len(header) for _, cells in head[at:])
    known = len(names.named(header, names.CONVENTIONAL))
    spaced = all(name.startswith(" ") for name in header[1:])
    return (1, known, even, -at, not spaced)


def _lines(text: str, start: int, dialect: _Dialect) -> Iterator[Line]:
    first = 1
    length = 0

    def source() -> Iterator[str]:
        nonlocal length
        for found in _LINE.finditer(text, start):
            length += found.end() - found.start()
            if length > limits.ROW_CHARACTERS:
                raise row_too_long(f"Line {first}", "Shorten it, or close its open quote.")
            yield found[0]

    reader = csv.reader(
        source(),
        delimiter=dialect.separator,
        skipinitialspace=dialect.padded,
        quoting=csv.QUOTE_MINIMAL if dialect.quoting else csv.QUOTE_NONE,
        strict=True,
    )
    try:
        for cells in reader:
            yield Line(f"Line {first}", cells)
            first, length = reader.line_num + 1, 0
    except csv.Error:
        raise Invalid(
            "broken_quote",
            f"Line {first} has a quote that is not closed where its value ends. "
            'Close it, and write a quote mark inside a value twice ("").',
        ) from None
