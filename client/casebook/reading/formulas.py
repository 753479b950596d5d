"""Answers that are maths but no plain number: `5√3`, `x + 1`, `(0, 2)`."""

import re

from casebook.reading.numbers import NUMBER, parse_number, plain
from casebook.reading.text import unwrap

FUNCTIONS = "sqrt|pi|sin|cos|tan|log|ln|exp"

_LONGEST = 300
_NAMES = re.compile(rf"\\(?:begin|end)\{{\w+\}}|\\[a-zA-Z]+|{FUNCTIONS}| (?:or|and) ")
# A word (but not `xy`), a heading such as `A:`, a remark after a number, or another script.
_PROSE = re.compile(
    r"(?![a-z]{2}\b(?<=[abcxyz]{2}))[^\W\d_²³π]{2}"
    r"|[^\W\d]:|^[\d.,]+ \(|\d\. |[^\x00-\u03ff\u2000-\u22ff]"
)
_MATHS = re.compile(r"[\d\\π∞√]|[a-z] ?[-+*/^=<>²³]|^-[a-z]$")
_ALGEBRA = re.compile(r"\\[a-z]{2}|[√π^²³±]")


def is_formula(text: str) -> bool:
    """Whether the whole text, in its `plain` form, is maths and more than a number."""
    if len(text) > _LONGEST or not _MATHS.search(text) or _PROSE.search(_NAMES.sub("#", text)):
        return False
    return not (NUMBER.fullmatch(text) or parse_number(text))


def is_algebra(text: str) -> bool:
    """A formula that cannot be a date, a code or a score such as `3-1`."""
    return bool(_ALGEBRA.search(text)) and is_formula(plain(unwrap(text)))
