"""Whether two answers that are maths, such as `5√3` and `√75`, have one value."""

import re

from app.scoring.algebra import are_equal
from casebook.reading.formulas import FUNCTIONS, is_formula
from casebook.reading.numbers import NUMBER, parse_number, plain
from casebook.reading.text import unwrap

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
