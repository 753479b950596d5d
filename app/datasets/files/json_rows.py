"""Finds the rows in a JSON or JSONL file."""

import re

from app.datasets import names
from app.datasets.files.json_cursor import Cursor
from app.datasets.files.json_shapes import Placed, from_lists, several_splits, unnested
from app.datasets.values import listed, quoted
from casebook.errors import Invalid

_LIST_OF_ROWS = re.compile(r"\[\s*[{\[]")
_LIST_AS_ROW = re.compile(r'\[\s*[^\s{\[\]]|\[\s*\{\s*"(role|content)"[^\r\n]*\][ \t]*[\r\n]\s*\[')
"""A list of values, or the first of several lines that each hold a chat."""
_COLUMN_NAMES = ("columns", "header", "headers", "fields")


def read_json(text: str, one_per_line: bool) -> Placed:
    """`one_per_line` says that an object which stands alone is a row, and not a wrapper."""
    cursor = Cursor(text)
    wrapped = _wrapped_rows(text) if cursor.peek() == "{" and not one_per_line else None
    yield from unnested(wrapped or from_lists(_top_rows(cursor)))


def _top_rows(cursor: Cursor) -> Placed:
    lists_are_rows = _LIST_AS_ROW.match(cursor.text, cursor.at)
    while mark := cursor.peek():
        if mark == "[" and not lists_are_rows:
            yield from _listed_rows(cursor)
        else:
            yield cursor.where(), cursor.value()
        cursor.take(",")


def _listed_rows(cursor: Cursor) -> Placed:
    for number, _ in enumerate(cursor.entries("]")):
        yield f"{cursor.where()} (row {number})", cursor.value()


def _wrapped_rows(text: str) -> Placed | None:
    """The rows of a file that is one object, with one list of rows or with a row for each id."""
    cursor = Cursor(text)
    cursor.peek()
    lists: dict[str, int] = {}
    kinds: dict[str, str] = {}
    header = None
    for _ in cursor.entries("}"):
        name = cursor.name()
        if cursor.peek() == "[" and _LIST_OF_ROWS.match(text, cursor.at):
            lists[name] = cursor.at
            for _ in cursor.entries("]"):
                cursor.value()
        else:
            kinds[name] = _kind(value := cursor.value())
            header = value if name in _COLUMN_NAMES and isinstance(value, list) else header
    if cursor.peek():
        return None
    parts = [*lists, *(name for name, kind in kinds.items() if kind != "scalar")]
    # Beside a list of objects, a list of lists is some other table.
    tables = [name for name, at in lists.items() if Cursor(text, at + 1).peek() == "{"] or [*lists]
    if len(splits := names.named(parts, names.SPLITS)) > 1 and len(tables) < 2:
        raise several_splits("The file", splits)
    if len(tables) > 1:
        raise Invalid(
            "ambiguous_file",
            f"The file has several lists of rows: {listed(tables)}. "
            "Send each as a file of its own.",
        )
    if tables:
        return from_lists(_listed_rows(Cursor(text, lists[tables[0]])), header)
    if {*kinds.values()} == {"column"}:
        raise Invalid(
            "unsupported_file",
            "The file holds no list of rows. Write one object for each row: "
            'from pandas, use orient="records".',
        )
    return _rows_by_id(text) if {*kinds.values()} == {"row"} else None


def _kind(value: object) -> str:
    if isinstance(value, dict):
        return "column" if all(map(str.isdigit, value)) else "row"
    return "column" if isinstance(value, list) else "scalar"


def _rows_by_id(text: str) -> Placed:
    cursor = Cursor(text)
    cursor.peek()
    for _ in cursor.entries("}"):
        name = cursor.name()
        yield f"{cursor.where()} (row {quoted(name)})", cursor.value()
