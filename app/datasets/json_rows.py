"""JSON and JSONL, one row at a time, so that the limits apply before the rest is parsed."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from app.datasets import names
from app.datasets.json_shapes import Placed, from_lists, several_splits, unnested
from app.datasets.sizes import ROW_CHARACTERS, check_row_count, row_too_long
from app.datasets.values import bad_number, listed, quoted, too_deep
from casebook._domain.errors import Invalid
from casebook._domain.values import Row

_SPACE = re.compile(r"[\s\ufeff]*")
_LIST_OF_ROWS = re.compile(r"\[\s*[{\[]")
_LIST_AS_ROW = re.compile(r'\[\s*[^\s{\[\]]|\[\s*\{\s*"(role|content)"[^\r\n]*\][ \t]*[\r\n]\s*\[')
"""A list of values, or the first of several lines that each hold a chat."""
_COLUMN_NAMES = ("columns", "header", "headers", "fields")


class _RepeatedName(Exception):
    pass


def _object(pairs: list[tuple[str, object]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs):
        raise _RepeatedName(Counter(name for name, _ in pairs).most_common(1)[0][0])
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


class _Cursor:
    """Walks the outer lists and objects of a text. `json` parses what is inside them."""

    def __init__(self, text: str, at: int = 0) -> None:
        self.text = text
        self.at = at
        self._line = 1
        self._counted = 0

    def peek(self) -> str:
        if space := _SPACE.match(self.text, self.at):
            self.at = space.end()
        return self.text[self.at : self.at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def where(self) -> str:
        self.peek()
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return f"Line {self._line}"

    def value(self) -> object:
        where = self.where()
        # The parser sees a window that grows, so one endless row cannot fill the memory.
        for size in (2_000, 50_000, 1_000_000, ROW_CHARACTERS):
            try:
                value, length = _DECODER.raw_decode(self.text[self.at : self.at + size])
            except json.JSONDecodeError as error:
                cut = error.pos > size - 20 or error.msg.startswith("Unterminated")
                if cut and self.at + size < len(self.text):
                    continue
                raise self.broken(error.msg.removesuffix(" at"), error.pos) from None
            except RecursionError:
                raise too_deep(where) from None
            except ValueError:
                raise bad_number(where) from None
            except _RepeatedName as name:
                raise Invalid(
                    "duplicate_field", f"{where} has the field {quoted(str(name))} twice. Keep one."
                ) from None
            self.at += length
            return value
        raise row_too_long(where)

    def entries(self, close: str) -> Iterator[None]:
        """Stops at each entry of the list or object that opens here, for the caller to read."""
        self.at += 1
        count = 0
        while not self.take(close):
            check_row_count(count := count + 1)
            yield
            if not self.take(",") and self.peek() != close:
                raise self.broken(f"Expecting ',' or '{close}'")

    def name(self) -> str:
        if self.peek() != '"':
            raise self.broken("Expecting a field name in double quotes")
        name = str(self.value())
        if not self.take(":"):
            raise self.broken("Expecting ':'")
        return name

    def broken(self, reason: str, offset: int = 0) -> Invalid:
        where, at = self.where(), self.at + offset
        line = self._line + self.text.count("\n", self.at, at)
        column = at - self.text.rfind("\n", 0, at)
        found = quoted(self.text[at : at + 20]) if at < len(self.text) else "the end of the file"
        return Invalid(
            "invalid_json",
            f"{where} is not valid JSON. {reason} at line {line}, column {column}: {found}. "
            "Mend or remove it.",
        )


def read_json(text: str, one_per_line: bool) -> Placed:
    """`one_per_line` says that an object which stands alone is a row, and not a wrapper."""
    cursor = _Cursor(text)
    wrapped = _wrapped_rows(text) if cursor.peek() == "{" and not one_per_line else None
    yield from unnested(wrapped or from_lists(_top_rows(cursor)))


def _top_rows(cursor: _Cursor) -> Placed:
    lists_are_rows = _LIST_AS_ROW.match(cursor.text, cursor.at)
    while mark := cursor.peek():
        if mark == "[" and not lists_are_rows:
            yield from _listed_rows(cursor)
        else:
            yield cursor.where(), cursor.value()
        cursor.take(",")


def _listed_rows(cursor: _Cursor) -> Placed:
    for number, _ in enumerate(cursor.entries("]")):
        yield f"{cursor.where()} (row {number})", cursor.value()


def _wrapped_rows(text: str) -> Placed | None:
    """The rows of a file that is one object, with one list of rows or with a row for each id."""
    cursor = _Cursor(text)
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
    tables = [name for name, at in lists.items() if _Cursor(text, at + 1).peek() == "{"] or [*lists]
    if len(splits := names.named(parts, names.SPLITS)) > 1 and len(tables) < 2:
        raise several_splits("The file", splits)
    if len(tables) > 1:
        raise Invalid(
            "ambiguous_file",
            f"The file has several lists of rows: {listed(tables)}. "
            "Send each as a file of its own.",
        )
    if tables:
        return from_lists(_listed_rows(_Cursor(text, lists[tables[0]])), header)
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
    cursor = _Cursor(text)
    cursor.peek()
    for _ in cursor.entries("}"):
        name = cursor.name()
        yield f"{cursor.where()} (row {quoted(name)})", cursor.value()
