"""JSON answers: finding one in a reply, and comparing it field by field."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from casebook.prompting.text import fold
from casebook.schemas import limits

Path = tuple[str | int, ...]

_DECODER = json.JSONDecoder()
_OPENING = re.compile(r"[{\[]")
_DECIMAL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_MOST_TRIES = 32


def find_json(text: str) -> str | None:
    """The longest JSON object or list in the text, as written. Prose has the odd `[1]`."""
    return max(islice(_values(text), _MOST_TRIES), key=len, default="") or None


def json_fields(text: str) -> dict[Path, object] | None:
    """Each innermost value by its path, in a form that compares. None if the text is not JSON."""
    try:
        return dict(_leaves(json.loads(text), ()))
    except (ValueError, RecursionError):
        return None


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


def _leaves(value: object, path: Path) -> Iterator[tuple[Path, object]]:
    if len(path) > limits.JSON_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, (*path, fold(key)))
    elif isinstance(value, list) and value:
        for position, inner in enumerate(value):
            yield from _leaves(inner, (*path, position))
    else:
        text = fold(value) if isinstance(value, str) else json.dumps(value)
        yield path, Decimal(text) if _DECIMAL.fullmatch(text) else text
