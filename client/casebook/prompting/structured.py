"""Reads a JSON value that a row holds as text."""

import json
import math
import re

from casebook.schemas import limits

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def parse_json(text: str) -> object:
    """Parses JSON text.

    None if the text is not JSON, or if it spells what a row may not hold, such as NUL.
    """
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if _is_storable(value, limits.JSON_DEPTH) else None


def _is_storable(value: object, depth: int) -> bool:
    if isinstance(value, dict | list):
        inner = [*value, *value.values()] if isinstance(value, dict) else value
        return depth > 0 and all(_is_storable(each, depth - 1) for each in inner)
    if isinstance(value, str):
        return not _UNSTORABLE.search(value)
    return not isinstance(value, float) or math.isfinite(value)
