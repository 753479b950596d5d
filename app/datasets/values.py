"""What a value must be before it is stored: plain JSON that both databases keep as it is."""

import math
import re
import sys
from collections.abc import Sequence

from casebook.errors import Invalid, TooLarge
from casebook.schemas import limits

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def check_value(value: object, where: str) -> None:
    """Refuses NUL, lone surrogates, NaN and what is past a limit, anywhere in `value`."""
    measure(value, where)


def measure(
    value: object, where: str, depth: int = 0, longest: int = limits.VALUE_CHARACTERS
) -> int:
    """Checks a value that lies `depth` levels deep, and counts the characters in it."""
    if isinstance(value, str):
        _check_text(value, where, longest)
        return len(value)
    if not isinstance(value, dict | list):
        _check_scalar(value, where)
        return 1
    if depth >= limits.JSON_DEPTH:
        raise too_deep(where)
    if isinstance(value, list):
        parts = (measure(v, f"{where}[{i}]", depth + 1, longest) for i, v in enumerate(value))
    else:
        check_field_count(len(value), where)
        parts = (
            measure(name, f"A field name in {where}")
            + measure(item, inside(where, name), depth + 1, longest)
            for name, item in value.items()
        )
    return len(value) + sum(parts)


def check_field_count(count: int, where: str) -> None:
    if count > limits.FIELDS:
        raise TooLarge(
            "too_many_fields", f"{where} has more than {limits.FIELDS:,} fields. Send fewer."
        )


def inside(where: str, name: str) -> str:
    return f"{where}, field {quoted(name)}"


def quoted(text: str, length: int = 40) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= length else f"{text[:length]}…")


def too_deep(where: str) -> TooLarge:
    return TooLarge(
        "nested_too_deep", f"{where} is nested more than {limits.JSON_DEPTH} deep. Flatten it."
    )


def too_long(where: str, longest: int) -> TooLarge:
    return TooLarge(
        "value_too_long", f"{where} has a value of more than {longest:,} characters. Shorten it."
    )


def bad_number(where: str) -> Invalid:
    return Invalid(
        "invalid_number",
        f"{where} holds NaN, Infinity, or a number too large to store or with too many digits. "
        "Write it as text, or null.",
    )


def _check_text(text: str, where: str, longest: int) -> None:
    if len(text) > longest:
        raise too_long(where, longest)
    if found := _UNSTORABLE.search(text):
        what = "a NUL character" if found[0] == "\x00" else "a lone surrogate (half a character)"
        raise Invalid(
            "invalid_text",
            f"{where} holds {what}, U+{ord(found[0]):04X}. Remove it, and save the text as UTF-8.",
        )


def _check_scalar(value: object, where: str) -> None:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise bad_number(where)
    elif isinstance(value, int):
        if abs(value) > sys.float_info.max:
            raise bad_number(where)
    elif value is not None:
        raise Invalid(
            "invalid_value",
            f"{where} holds a value of type {type(value).__name__}. Store it as text, or drop it.",
        )


def listed(texts: Sequence[str], most: int = 30, length: int = 40) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(quoted(text, length) for text in texts[:most]) + more
