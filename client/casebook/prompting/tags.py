"""Answers that are sets: several tags, or several options, in any order."""

import json
import re
from collections.abc import Sequence

from casebook.prompting.fields import are_keys
from casebook.prompting.options import literal

_SEPARATOR = re.compile(r"[;|\n、，；،]|,(?!\d{3}\b)")


def string_list(text: str) -> list[str] | None:
    """The items of a list of strings that is written as JSON or by Python."""
    items = literal(text) if text.startswith("[") else None
    if isinstance(items, list) and all(isinstance(item, str) for item in items):
        return list(filter(None, map(str.strip, items)))
    return None


def split_tags(text: str, known: Sequence[str] = ()) -> list[str]:
    """The tags of an answer as the data or `join_tags` writes it."""
    if text.startswith("[") and isinstance(items := literal(text), list):
        return list(filter(None, (str(item).strip() for item in items)))
    if text in known:
        return [text]
    if are_keys(known) and re.fullmatch("[A-Z ]+", text) and set(text) <= {*known, " "}:
        return list(text.replace(" ", ""))
    return list(filter(None, map(str.strip, _SEPARATOR.split(text))))


def join_tags(tags: Sequence[str]) -> str:
    """Joins the tags with commas, or as JSON where commas would not read back."""
    joined = ", ".join(tags)
    reads_back = tags and split_tags(joined) == list(tags)
    return joined if reads_back else json.dumps(tags, ensure_ascii=False)
