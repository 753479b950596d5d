"""Reads JSON a value at a time, so that the limits apply before the rest is in memory."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from app.datasets.files.sizes import ROW_CHARACTERS, check_row_count, row_too_long
from app.datasets.values import bad_number, quoted, too_deep
from casebook.errors import Invalid, TooLarge
from casebook.schemas import limits
from casebook.schemas.values import Row

_SPACE = re.compile(r"[\s\ufeff]*")
_MARK = re.compile(r""""(?:[^"\\]++|\\.)*+"?|[\[{,]""", re.DOTALL)
_BYTES_FOR = {'"': 55, "[": 72, "{": 400, ",": 24}
"""About what each mark of JSON comes to in memory, once it is parsed and validated."""


class _RepeatedName(Exception):
    pass


def _object(pairs: list[tuple[str, object]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs):
        raise _RepeatedName(Counter(name for name, _ in pairs).most_common(1)[0][0])
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


class Cursor:
    """Walks the outer lists and objects of a text. `json` parses what is inside them."""

    def __init__(self, text: str, at: int = 0, decoder: json.JSONDecoder = _DECODER) -> None:
        self._decoder = decoder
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
            window = self.text[self.at : self.at + size]
            has_more, edge = self.at + size < len(self.text), size - 20
            if size == ROW_CHARACTERS:
                check_density(window, where)
            try:
                value, length = self._decoder.raw_decode(window)
            except json.JSONDecodeError as error:
                if has_more and (error.pos > edge or error.msg.startswith("Unterminated")):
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
            # A number that the window cuts is still a number.
            if has_more and length > edge and size < ROW_CHARACTERS:
                continue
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
            "Fix or remove it.",
        )


def check_density(text: str, where: str) -> None:
    """Refuses a text such as `[[],[],…]`, which would take 25 times its size to parse."""
    allowed = 5 * len(text) + 20 * limits.MB
    if sum(text.count(mark) * size for mark, size in _BYTES_FOR.items()) <= allowed:
        return
    # Marks inside strings do not count.
    for mark in _MARK.finditer(text):
        if (allowed := allowed - _BYTES_FOR[text[mark.start()]]) < 0:
            message = f"{where} holds too many tiny values for its size. Send fewer."
            raise TooLarge("too_many_values", message)
