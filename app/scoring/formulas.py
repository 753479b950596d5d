"""Answers that are maths but no plain number: `5√3`, `x + 1`, `(0, 2)`."""

import re

from app.scoring.algebra import are_equal
from app.scoring.numbers import NUMBER, parse_number, plain
from app.scoring.text import unwrap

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
_ARITHMETIC = re.compile(r"[-+*/×\d.,: ]+")
_TO_LATEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?:√|(?<!\\)sqrt) ?(?:\(([^()]*)\)|([\d.]+|\w))", r"\\sqrt{\1\2}"),
        (rf"(?<![\\a-z])({FUNCTIONS})", r"\\\1"),
        (r"\*\*", "^"),
        (r"\^\(([^()]*)\)|\^(-?\d+)", r"^{\1\2}"),
        (r" (?:or|and) ", ", "),
    ]
]
_SIGNS = str.maketrans(
    {"²": "^2", "³": "^3", "°": r"^\circ", "π": r"\pi ", "∞": r"\infty ", "±": r"\pm "}
    | {"×": r"\times ", "·": r"\cdot ", "÷": "/", "≤": r"\le ", "≥": r"\ge ", "∪": r"\cup "}
)


def is_formula(text: str) -> bool:
    """Whether the whole text, in its `plain` form, is maths and more than a number."""
    if len(text) > _LONGEST or not _MATHS.search(text) or _PROSE.search(_NAMES.sub("#", text)):
        return False
    return not (NUMBER.fullmatch(text) or parse_number(text))


def is_algebra(text: str) -> bool:
    """A formula that cannot be a date, a code or a score such as `3-1`."""
    return bool(_ALGEBRA.search(text)) and is_formula(plain(unwrap(text)))


def same_formula(answer: str, expected: str, tolerance: float) -> bool:
    """Whether two pieces of maths have one value, however they are written."""
    texts = [plain(unwrap(text)).strip() for text in (answer, expected)]
    if not all(is_formula(text) or NUMBER.fullmatch(text) for text in texts):
        return False
    # `3-1` is not `4-2`, `2, 1` is not `1, 2`, and a sum that is left undone is no answer.
    if all(map(_ARITHMETIC.fullmatch, texts)):
        return False
    return are_equal(_latex(texts[0]), _latex(texts[1]), tolerance)


def _latex(text: str) -> str:
    if number := parse_number(text):
        return text if "." in text and "," not in text else str(number.value)
    for pattern, replacement in _TO_LATEX:
        text = pattern.sub(replacement, text)
    return text.translate(_SIGNS)
