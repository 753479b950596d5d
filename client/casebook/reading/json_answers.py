"""JSON answers: finding one in a reply, and bringing it into a form that compares."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from casebook.prompting.text import fold
from casebook.reading.text import plain_characters, short_decimals
from casebook.schemas import limits

_DECODER = json.JSONDecoder()
_OPENING = re.compile(r"[{\[]")
_DECIMAL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_WORD = re.compile(r"[^\W\d]{2}")
_EMPTY: tuple[object, ...] = (None, "", [], {})
_MOST_TRIES = 32


def find_json(text: str) -> str | None:
    """The longest JSON object or list in the text, as written. Prose has the odd `[1]`."""
    return max(islice(_values(text), _MOST_TRIES), key=len, default="") or None


def comparable_json(text: str) -> object:
    """A value that is equal for texts which say the same. None if the text is not JSON.

    Its innermost values are folded text, its records are sorted, and empty fields are left out.
    """
    try:
        return _comparable(json.loads(text), limits.JSON_DEPTH)
    except (ValueError, RecursionError):
        return None


def are_records(items: list[object]) -> bool:
    """Whether a list holds objects, or rows with words in them, whose order says nothing."""
    return bool(items) and all(isinstance(item, dict) or _is_worded_row(item) for item in items)


def _is_worded_row(item: object) -> bool:
    """Whether it is a list with words in it. A row of a grid has only numbers or letters."""
    return isinstance(item, list) and any(_WORD.search(str(value)) for value in item)


def _values(text: str) -> Iterator[str]:
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            _, position = _DECODER.raw_decode(text, opening.start())
            yield text[opening.start() : position]
        except json.JSONDecodeError as error:
            # Go on from the fault: a part of a broken object is not an answer.
            position = max(error.pos, opening.end())
            yield ""
        except (ValueError, RecursionError):
            return


def _comparable(value: object, depth: int) -> object:
    if depth < 0:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        filled = (name for name in sorted(value, key=_folded) if value[name] not in _EMPTY)
        return {_folded(name): _comparable(value[name], depth - 1) for name in filled}
    if isinstance(value, list):
        items = [_comparable(item, depth - 1) for item in value]
        return sorted(items, key=repr) if are_records(items) else items
    text = _folded(value if isinstance(value, str) else json.dumps(value))
    return short_decimals(text) if _DECIMAL.fullmatch(text) else text


def _folded(text: str) -> str:
    return fold(plain_characters(text))
