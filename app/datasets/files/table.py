"""A grid of cells to rows: finds the header, and names the cells. For CSV, TSV and XLSX."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, islice, repeat
from typing import NamedTuple

from app.datasets import names
from app.datasets.files.header import check_header
from app.datasets.prose import is_sentence
from app.datasets.values import check_field_count, quoted
from casebook.errors import Invalid
from casebook.prompting.lookup import parsed
from casebook.schemas.values import Row

HEAD = 40
"""The header is looked for among this many lines."""
_TITLE_LINES = 6


class Line(NamedTuple):
    where: str
    cells: list[str]


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(str.strip, line.cells)))


def table_rows(read: Callable[[], Iterable[Line]]) -> Iterator[tuple[str, Row]]:
    """`read` gives the lines from the first, each time that it is called."""
    head = list(islice(filled(read()), HEAD))
    if not head:
        return
    at = find_header(head)
    first, below = head[at], head[at + 1 :]
    header = [cell.strip() for cell in first.cells]
    check_field_count(len(list(filter(None, header))), f"{first.where}, the header,")
    # Where the last column may be empty, a stray separator can shift a row and leave no excess.
    strict = any(len(cells) == len(header) and not cells[-1].strip() for _, cells in below)
    rest = dropwhile(lambda line: line != first, read())
    try:
        check_names(header, f"{first.where}, the header,")
        for line in _with_empty_rows(rest) if _is_list(header, below) else filled(rest):
            # Files that were joined end to end repeat their header.
            if line.cells != first.cells:
                yield line.where, _row(header, line, strict)
    except Invalid as error:
        # A missing header is the likelier cause. In a table that loads, it is the task's to find.
        check_header(header, [line.cells for line in below], otherwise=error.message)
        raise


def _is_list(header: Sequence[str], below: Sequence[Line]) -> bool:
    """Whether it is one column of plain text, and so has inputs but no answers."""
    cells = (cell for line in below for cell in line.cells)
    return len(header) == 1 and not any(isinstance(parsed(cell), dict | list) for cell in cells)


def _with_empty_rows(lines: Iterable[Line]) -> Iterator[Line]:
    """Drops only the blank lines at the end, so that a backlog's answers line up with its file."""
    blanks = 0
    for line in lines:
        # A lone "" is how a program writes an empty row.
        if line.cells == [""] or any(map(str.strip, line.cells)):
            yield from repeat(Line(line.where, []), blanks)
            yield line
            blanks = 0
        else:
            blanks += 1


def find_header(head: Sequence[Line]) -> int:
    """The header's position among the first filled lines. Above it are titles and notes."""
    rows = [[cell.strip() for cell in line.cells] for line in head]
    widths = [sum(map(bool, cells)) for cells in rows]
    known = [names.named(cells, names.CONVENTIONAL) for cells in rows[:_TITLE_LINES]]
    for at, cells in enumerate(rows[:_TITLE_LINES]):
        if (
            widths[at] > 1
            and known[at]
            and all(c in known[at] or names.is_row_id(c) for c in cells)
        ):
            return at
    # Lower down, one such word is more likely a label, as in "Where is it?,question".
    if widths[0] > 1 and known[0]:
        return 0
    counts = Counter(widths)
    usual = max(counts, key=lambda width: (counts[width], width))
    # Above one column of inputs, a title is as wide as the header.
    for at, cells in enumerate(rows[:_TITLE_LINES]):
        if usual == widths[at] == 1 and not any(known[:at]) and names.named(cells, names.INPUTS):
            return at
    # A data frame leaves its index column unnamed.
    spans = [
        width + 1 if width > 1 and not cells[0] else width
        for cells, width in zip(rows, widths, strict=True)
    ]
    at = next(at for at, span in enumerate(spans) if span >= usual)
    # A column of inputs that was typed by hand has no quotes around the lines that hold a comma.
    is_one_input = widths[0] == 1 and names.named(rows[0], names.INPUTS)
    is_named = names.named(rows[at], names.CONVENTIONAL)
    if is_one_input and not is_named and any(map(is_sentence, rows[at])):
        return 0
    # If that line is data already, the line above is a header that lacks a name.
    is_data = _recurs(rows[at], rows[at + 1 :]) or any(map(str.isdigit, rows[at]))
    if at and is_data and (widths[at - 1] > 1 or names.named(rows[at - 1], names.CONVENTIONAL)):
        return at - 1
    return at


def _recurs(cells: list[str], below: Sequence[list[str]]) -> bool:
    others = (row for row in below if row != cells)
    return any(a and a == b for row in others for a, b in zip(cells, row, strict=False))


def check_names(header: Sequence[str], where: str) -> None:
    for name, count in Counter(header).items():
        if name and count > 1:
            raise Invalid(
                "duplicate_field",
                f"{where} has {count} columns named {quoted(name)}. Give each its own name.",
            )


def _row(header: Sequence[str], line: Line, strict: bool) -> Row:
    cells = line.cells + [""] * (len(header) - len(line.cells))
    if len(cells) > len(header) and _overflows(header, cells, strict):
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


def _overflows(header: Sequence[str], cells: list[str], strict: bool) -> bool:
    """Whether a value lies past the last named column or, if `strict`, in it."""
    last = max(column for column, name in enumerate(header) if name)
    return any(map(str.strip, cells[last if strict else last + 1 :]))


def _unnamed(header: Sequence[str], column: int) -> str:
    """Names a column that has no name. Only the first column can keep its empty name."""
    name = f"column {column + 1}" if column else ""
    while name and name in header:
        name += "'"
    return name
