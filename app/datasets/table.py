"""A grid of cells to rows: finds the header, and names the cells. For CSV, TSV and XLSX."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from app.datasets import names
from app.datasets.values import quoted
from app.domain.errors import Invalid
from app.domain.values import Row

HEAD = 40
"""The header is looked for among this many lines."""


class Line(NamedTuple):
    where: str
    cells: list[str]


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(str.strip, line.cells)))


def table_rows(lines: Iterable[Line]) -> Iterator[tuple[str, Row]]:
    rest = filled(lines)
    head = list(islice(rest, HEAD))
    if not head:
        return
    at = find_header(head)
    header = [cell.strip() for cell in head[at].cells]
    check_names(header, f"{head[at].where}, the header,")
    for line in chain(head[at + 1 :], rest):
        # Files that were joined end to end repeat their header.
        if line.cells != head[at].cells:
            yield line.where, _row(header, line)


def find_header(head: Sequence[Line]) -> int:
    """The header's position among the first filled lines. Above it are titles and notes."""
    widths = [sum(1 for cell in line.cells if cell.strip()) for line in head]
    for at, line in enumerate(head):
        known = len(names.named(line.cells, names.CONVENTIONAL))
        if known and known == widths[at] > 1 and at < len(head) - 1:
            return at if _no_header_above(head[:at]) else _first_wide(head, widths)
    return _first_wide(head, widths)


def _no_header_above(lines: Sequence[Line]) -> bool:
    return len(lines) <= 5 and not any(names.named(cells, names.CONVENTIONAL) for _, cells in lines)


def _first_wide(head: Sequence[Line], widths: Sequence[int]) -> int:
    counts = Counter(widths)
    usual = max(counts, key=lambda width: (counts[width], width))
    for at, (line, width) in enumerate(zip(head, widths, strict=True)):
        # A data frame leaves its index column unnamed.
        spans = width + (not line.cells[0].strip()) >= usual
        if spans or (width > 1 and names.named(line.cells, names.CONVENTIONAL)):
            return at
    return 0


def check_names(header: Sequence[str], where: str) -> None:
    for name, count in Counter(header).items():
        if name and count > 1:
            raise Invalid(
                "duplicate_field",
                f"{where} has {count} columns named {quoted(name)}. Give each its own name.",
            )


def _row(header: Sequence[str], line: Line) -> Row:
    cells = line.cells + [""] * (len(header) - len(line.cells))
    if len(cells) > len(header) and any(map(str.strip, cells[_last_named(header) + 1 :])):
        raise Invalid(
            "ragged_row",
            f"{line.where} has {len(cells)} values, but the header has {len(header)}. "
            "Put double quotes around a value that holds the separator, or name every column.",
        )
    row: Row = {}
    for column, (name, cell) in enumerate(zip(header, cells, strict=False)):
        if name:
            row[name] = cell
        elif cell.strip():
            row[_unnamed(header, column)] = cell
    return row


def _last_named(header: Sequence[str]) -> int:
    return max(column for column, name in enumerate(header) if name)


def _unnamed(header: Sequence[str], column: int) -> str:
    """Only the first column can keep its empty name."""
    name = f"column {column + 1}" if column else ""
    while name and name in header:
        name += "'"
    return name
