"""Parses an uploaded file or a request's JSON body, and packs the rows in it."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, BinaryIO

from pydantic_core import to_json

from app.datasets.files.json_rows import json_errors
from app.datasets.files.read import checked_rows, open_rows
from app.datasets.files.sizes import LONGEST_IN_BACKLOG
from app.datasets.values import check_field_count, check_value
from app.rows import Packed
from casebook.errors import CasebookError, Invalid, TooLarge
from casebook.schemas import limits

_SMALL_ROWS_BYTES = 4 * limits.MB
_MARK = re.compile(r""""(?:[^"\\]++|\\.)*+"?|[\[{,]""", re.DOTALL)
_BYTES_FOR = {'"': 55, "[": 72, "{": 400, ",": 24}
"""About what each mark of JSON comes to in memory, once it is parsed and validated."""


def parse_file(
    file: BinaryIO,
    filename: str,
    encoding: str | None = None,
    longest: int = limits.VALUE_CHARACTERS,
) -> tuple[Packed, str | None]:
    """The file's rows and, if it is text, the encoding in which it was read."""
    rows, used = open_rows(file, filename, encoding, longest)
    return Packed.of(rows), used


def parse_small_file(
    file: BinaryIO, filename: str, encoding: str | None, longest: int
) -> tuple[Packed, str | None] | None:
    """Like `parse_file`, but gives up on rows that outgrow their file, as under a long header."""
    rows, used = open_rows(file, filename, encoding, longest)
    kept, size = [], 0
    for row in rows:
        if (size := size + len(to_json(row))) > _SMALL_ROWS_BYTES:
            return None
        kept.append(row)
    return Packed.of(kept), used


def parse_json(file: IO[bytes], *row_lists: str) -> tuple[Any, dict[str, Packed]]:
    """The body with an empty list for each of the `row_lists` that it has, and their rows."""
    document = _document(file, may_hold_rows=bool(row_lists))
    fields = document if isinstance(document, dict) else {}
    check_field_count(len(fields), "The body")
    is_backlog = fields.get("predict") or fields.get("backlog") is True
    longest, rows = LONGEST_IN_BACKLOG if is_backlog else limits.VALUE_CHARACTERS, {}
    for name, value in fields.items():
        check_value(name, "A field name in the body")
        try:
            if name in row_lists and isinstance(value, list):
                rows[name] = Packed.of(checked_rows(_taken_rows(value, name), longest))
            # Inputs are checked one by one where they are used, so that a message can name one.
            elif not (name == "inputs" and isinstance(value, list)):
                check_value(value, f"`{name}`")
        except CasebookError as error:
            error.param = error.param or name
            raise
    if row_lists:
        _check_density(json.dumps(document, separators=(",", ":")))
    return document, rows


def _document(file: IO[bytes], may_hold_rows: bool) -> Any:
    """Parses a JSON body.

    Rows may be dense, since a large body of them is parsed where memory is bounded.
    """
    content = file.read()
    try:
        text = content.decode(json.detect_encoding(content), "surrogatepass")
    except UnicodeDecodeError as error:
        raise Invalid("invalid_json", f"The body is not valid JSON: {error}.") from None
    del content
    if not may_hold_rows:
        _check_density(text)
    with json_errors("The body"):
        return json.loads(text)


def _taken_rows(rows: list[object], name: str) -> Iterator[object]:
    """Empties the list, so that the rows are not held twice once packed."""
    rows.reverse()
    for number in range(len(rows)):
        if not isinstance(row := rows.pop(), dict):
            message = f'`{name}.{number}` is not a row. Write each as {{"field": "value", ...}}.'
            raise Invalid("invalid_field", message, f"{name}.{number}")
        yield row


def _check_density(text: str) -> None:
    """Refuses a text such as `[[],[],…]`, which takes 25 times its size in the API's memory."""
    allowed = 5 * len(text) + 20 * limits.MB
    if sum(text.count(mark) * size for mark, size in _BYTES_FOR.items()) <= allowed:
        return
    # Marks inside strings do not count.
    for mark in _MARK.finditer(text):
        if (allowed := allowed - _BYTES_FOR[text[mark.start()]]) < 0:
            message = "The body holds too many tiny values for its size. Send fewer."
            raise TooLarge("too_many_values", message)
