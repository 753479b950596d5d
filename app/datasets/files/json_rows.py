"""Finds the rows in a JSON or JSONL file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from app.datasets import names
from app.datasets.files.json_shapes import Placed, from_lists, several_splits, unnested
from app.datasets.values import bad_number, listed, quoted, too_deep
from casebook.errors import Invalid
from casebook.prompting.conversation import is_turns
from casebook.schemas.values import Row

_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_COLUMN_NAMES = ("columns", "header", "headers", "fields")


def read_json(text: str, one_per_line: bool) -> Placed:
    """`one_per_line` says that an object which stands alone is a row, and not a wrapper."""
    documents = _documents(text)
    first = list(islice(documents, 2))
    match first:
        case [(_, dict(wrapper))] if not one_per_line and (rows := _wrapped_rows(wrapper)):
            return unnested(rows)
        case [(_, list(turns))] if is_turns(turns) and not one_per_line:
            return _numbered(turns)
    return unnested(from_lists(_top_rows(chain(first, documents))))


@contextmanager
def json_errors(what: str) -> Iterator[None]:
    """Turns the parser's errors into refusals that give the place and the cause."""
    try:
        yield
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 20]
        raise Invalid(
            "invalid_json",
            f"{what} is not valid JSON. {error.msg.removesuffix(' at')} at line {error.lineno}, "
            f"column {error.colno}: {quoted(rest) if rest else 'the end of the file'}. "
            "Fix or remove it.",
        ) from None
    except _RepeatedName as error:
        raise Invalid("duplicate_field", f"{what} has {error}. Keep one.") from None
    except RecursionError:
        raise too_deep(what) from None
    except ValueError:
        raise bad_number(what) from None


class _RepeatedName(Exception):
    pass


def _object(fields: list[tuple[str, object]]) -> Row:
    """Refuses a name that is given twice, where `json` would drop the first value."""
    row = dict(fields)
    if len(row) < len(fields):
        seen: Row = {}
        for name, value in fields:
            if name in seen:
                values = f"{seen[name]!r:.40} and {value!r:.40}"
                raise _RepeatedName(f"the field {quoted(name)} twice, as {values}")
            seen[name] = value
    return row


def _documents(text: str) -> Placed:
    """The values that stand one after another in the text. A plain JSON file has one."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        with json_errors(f"Line {line}" if end else "The file"):
            value, end = decoder.raw_decode(text, start)
        yield f"Line {line}", value


def _top_rows(documents: Placed) -> Placed:
    for where, document in documents:
        if isinstance(document, list) and _is_list_of_rows(document) and not is_turns(document):
            yield from _numbered(document)
        elif document != []:
            yield where, document


def _is_list_of_rows(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _numbered(rows: list[Any]) -> Placed:
    """Lets go of each row that it gives, so that the rows are not held twice once packed."""
    rows.reverse()
    for number in range(len(rows)):
        yield f"Row {number}", rows.pop()


def _wrapped_rows(wrapper: Row) -> Placed | None:
    """The rows of a file that is one object, with one list of rows or with a row for each id."""
    lists = [name for name, value in wrapper.items() if _is_list_of_rows(value)]
    parts = [name for name, value in wrapper.items() if isinstance(value, dict | list)]
    # Beside a list of objects, a list of lists is some other table.
    tables = [name for name in lists if isinstance(wrapper[name][0], dict)] or lists
    if len(splits := names.named(parts, names.SPLITS)) > 1 and len(tables) < 2:
        raise several_splits("The file", splits)
    if len(tables) > 1:
        raise Invalid(
            "ambiguous_file",
            f"The file has several lists of rows: {listed(tables)}. "
            "Send each as a file of its own.",
        )
    if tables:
        headers = (wrapper[name] for name in _COLUMN_NAMES if name in parts and name not in lists)
        header = next((each for each in headers if isinstance(each, list)), None)
        return from_lists(_numbered(wrapper[tables[0]]), header)
    if not wrapper or len(parts) < len(wrapper):
        return None
    if all(map(_is_column, wrapper.values())):
        raise Invalid(
            "unsupported_file",
            "The file holds no list of rows. Write one object for each row: "
            'from pandas, use orient="records".',
        )
    if any(map(_is_column, wrapper.values())):
        return None
    return ((f"Row {quoted(name)}", row) for name, row in wrapper.items())


def _is_column(value: Row | list[object]) -> bool:
    return isinstance(value, list) or all(map(str.isdigit, value))
