"""Parses a request's body: its rows one at a time, and the rest only if it is of a sane size.

Run as a program, it parses the body on its standard input, and prints what came of it as a pickle.
"""

import json
import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any, BinaryIO

from app.datasets.files.json_cursor import Cursor, check_density
from app.datasets.files.read import checked_rows, read_rows
from app.datasets.values import check_value, too_deep
from app.rows import Packed
from casebook.errors import CasebookError, Invalid, TooLarge

_MOST_FIELDS = 10_000
"""In one object. Each that is unknown would get an error of its own."""


def parse_file(file: BinaryIO, filename: str) -> Packed:
    return Packed.of(read_rows(file, filename))


def parse_json(file: IO[bytes], *row_lists: str) -> tuple[Any, dict[str, Packed]]:
    """The body with an empty list for each of the `row_lists` that it has, and their rows."""
    try:
        text, rows = _without_rows(_text_of(file.read()), row_lists)
        check_density(text, "The body")
        document = json.loads(text, object_hook=_small)
    except ValueError as error:
        raise Invalid("invalid_json", f"The body is not valid JSON: {error}.") from error
    except RecursionError as error:
        raise too_deep("The body") from error
    for name, value in document.items() if isinstance(document, dict) else ():
        check_value(name, "A field name in the body")
        try:
            # Inputs are checked one by one where they are used, so that a message can name one.
            if not (name == "inputs" and isinstance(value, list)):
                check_value(value, f"`{name}`")
        except CasebookError as error:
            error.param = name
            raise
    return document, {name: each for name, each in rows.items() if document[name] == []}


def _text_of(body: bytes) -> str:
    return body.decode(json.detect_encoding(body), "surrogatepass")


def _without_rows(text: str, row_lists: Sequence[str]) -> tuple[str, dict[str, Packed]]:
    cursor, kept, start, rows = Cursor(text, decoder=json.JSONDecoder()), [], 0, {}
    for _ in cursor.entries("}") if row_lists and cursor.peek() == "{" else ():
        if (name := cursor.name()) in row_lists and cursor.peek() == "[":
            kept.append(f"{text[start : cursor.at]}[]")
            try:
                rows[name] = Packed.of(checked_rows(_objects(cursor, name)))
            except CasebookError as error:
                error.param = error.param or name
                raise
            start = cursor.at
        else:
            cursor.value()
    return "".join([*kept, text[start:]]), rows


def _objects(cursor: Cursor, name: str) -> Iterator[object]:
    for number, _ in enumerate(cursor.entries("]")):
        if cursor.peek() != "{":
            message = f'`{name}.{number}` is not a row. Write each as {{"field": "value", ...}}.'
            raise Invalid("invalid_field", message, f"{name}.{number}")
        yield cursor.value()


def _small(fields: dict[str, Any]) -> dict[str, Any]:
    if len(fields) > _MOST_FIELDS:
        message = f"The body has an object with more than {_MOST_FIELDS:,} fields. Send fewer."
        raise TooLarge("too_many_values", message)
    return fields


def _main(parser: str, arguments: str) -> None:
    os.nice(5)
    outcome: object
    try:
        outcome = globals()[parser](sys.stdin.buffer, *json.loads(arguments))
    except CasebookError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _main(*sys.argv[1:])
