"""`task.extract`: a caller's regular expression, which may not hang or exhaust a worker."""

import math
import re
from collections import deque

import regex

from casebook.errors import Invalid

_SECONDS = 1.0
_MOST_REPEATS = 100_000
_LEAST_COUNT = re.compile(r"(?<!\\[pPN])\{(\d+)")


def check_pattern(pattern: str) -> None:
    _compile(pattern)


def apply_pattern(pattern: str, reply: str, *, last: bool) -> str | None:
    """The first group that took part in the first or last match, or else the whole match."""
    try:
        matches = (
            found for found in _compile(pattern).finditer(reply, timeout=_SECONDS) if found[0]
        )
        found = next(iter(deque(matches, maxlen=1)) if last else matches, None)
    except (TimeoutError, MemoryError) as error:
        raise Invalid(
            "slow_pattern",
            f"task.extract could not get through one reply in {_SECONDS:g} s. "
            "Simplify it: nested repeats such as (a+)+ are the usual cause.",
            "task.extract",
        ) from error
    if found is None:
        return None
    return next((group for group in found.groups() if group is not None), found[0])


def _compile(pattern: str) -> regex.Pattern[str]:
    # Compiling unrolls counted repeats, and has no timeout.
    counts = _LEAST_COUNT.findall("".join(pattern.split()))
    if math.prod(max(1, int(count)) for count in counts) > _MOST_REPEATS:
        raise _broken(f"its repeat counts multiply to over {_MOST_REPEATS:,}. Use + or *")
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise _broken(str(error)) from error


def _broken(cause: str) -> Invalid:
    message = f"task.extract is not a usable regular expression: {cause}."
    return Invalid("invalid_pattern", message, "task.extract")
