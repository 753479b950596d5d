"""Numbers as people and models write them."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from casebook.reading import phrases
from casebook.reading.text import normalise, plain_characters

_SCALES = {
    "%": Fraction(1, 100),
    "thousand": Fraction(10**3),
    "million": Fraction(10**6),
    "billion": Fraction(10**9),
    "trillion": Fraction(10**12),
    "千": Fraction(10**3),
    "万": Fraction(10**4),
    "亿": Fraction(10**8),
    "億": Fraction(10**8),
}
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: str(value) for value, word in enumerate(_WORDS.split())}

# Every repeat is bounded, so that no reply makes a number too large to compute with.
NUMBER = re.compile(
    r"""
    (?P<compound>  # a time, ratio, date or duration: its parts are not numbers of their own
        (?<!\d)\d{1,9}(?::\d{1,9}){1,3}(?:\ ?[ap]\.?m\b\.?)?
      | (?<!\d)\d{1,4}(?P<mark>[-/])\d\d(?P=mark)\d{2,4}\b
      | (?<!\d)\d{1,9}\ hours?,?\ (?:and\ )?\d{1,9}\ minutes?
    )
    | (?P<minus>(?<![\w)%])-(?:[$€£¥₹]\ ?)?|\b(?:minus|negative)\ (?<!\w\ minus\ ))?
      (?<!\d)(?<![a-z]\^)
      (?:
        (?:(?P<whole>\d{1,30})\ )?(?P<over>\d{1,30})\ ?/\ ?(?P<under>\d{1,30})(?![.,]?\d)
      | (?P<grouped>\d{1,3}(?:(?:,\d\d){0,5}(?:,\d{3}){1,20}|(?:[ ']\d{3}){1,20}+(?!,\d))
          (?:\.\d{1,60})?)
      | (?P<european>\d{1,3}(?:(?:[. ]\d{3}){1,20},\d{1,9}|(?:\.\d{3}){2,20})
          | (?<!\d,)\d{1,30},\d\d?(?!,\d))
      | (?P<plain>(?:\d{1,100}(?:\.\d{1,60})?|(?<![\w.])\.\d{1,60})(?:e[-+]?\d{1,3})?)
      )
      (?!\d)
      (?:\ ?(?P<scale>%|per\ ?cent\b|(?:thousand|million|billion|trillion)\b
        | [万亿億]|千(?![米克瓦])))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_VULGAR_FRACTION = re.compile(r" ?([¼-¾⅐-⅞])")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>]{1,200}>>", ""),  # GSM8K's notes for a calculator
        (r"</?[a-z]{1,9}>|(?<![\w)])\*\*|\*\*(?![\d(])", ""),
        (r"\\(?:text(?:bf|rm)?|math(?:bf|rm)|mbox|boxed)\{([^{}]{0,100})\}", r"\1"),
        (r"(?<!\\)\\[,!()\[\]]|\\(?=%)|\\?\$|\\(?:left|right|displaystyle)(?![a-z])", ""),
        (r"(?<!\\)\\[ ;:]|\\q?quad", " "),
        (r"\{,\}", ","),
        (r"\\[dt]frac", r"\\frac"),
        (r"(?<=\d)(?=\\frac\{\d+\}\{\d+\})", " "),
        (
            r"(?<![\^_])\\frac(?:\{(-?\d{1,30})\}|(\d))(?:\{(\d{1,30})\}|(\d))"
            r"(?! ?[\\(a-z]\b| ?\\)",
            r"\1\2/\3\4",
        ),
        (r"\^\{?\\circ\}?", "°"),
        (r"[-=]>|[→⇒≈]|\\(?:approx|Rightarrow|implies)", "="),
        ("<=", "≤"),
        (">=", "≥"),
        ("!=", "≠"),
    ]
]
_SIGNS = str.maketrans("⁄٫٬", "/.,")
_UNITS_BEFORE = re.compile(
    r"(?:(?:about|approx\.?|rs\.?|usd|us|eur|gbp|inr|jpy|cny|chf)|[\s$€£¥₹+~=])*"
)
# What follows a number is its unit, unless it is a variable, a constant or a bound.
_UNITS_AFTER = phrases.compiled(
    rf"(?!(?![mgshl])[a-z]\b| ?(?:[ixyzn]|[abcxyz][abxyz]{{1,2}}|\p{{Greek}}|pi|sqrt)"
    rf"(?!\p{{L}})|.*{phrases.BOUND_AFTER})"
    r"(?:[\p{L}\p{M}\s€£¥₹°/.]|(?<=m|\p{L}\p{L})(?:[²³]|\^\{?[23]\}?))*"
)


@dataclass(frozen=True)
class Number:
    face: Fraction
    """As written: 6.3 for 6.3%."""
    scale: Fraction | None
    unit: str
    """The words after it, if any."""

    @property
    def value(self) -> Fraction:
        return self.face * (self.scale or 1)


def parse_number(text: str) -> Number | None:
    """The number that the whole text is, its currency and units aside."""
    text = plain(normalise(text)).strip()
    found = NUMBER.search(_SPELLED.get(text, text))
    if not found or found["compound"]:
        return None
    before, after = found.string[: found.start()], found.string[found.end() :]
    if not (_UNITS_BEFORE.fullmatch(before) and _UNITS_AFTER.fullmatch(after)):
        return None
    if found["under"] and not int(found["under"]):
        return None
    face = Fraction(_digits(found)) if not found["under"] else _fraction(found)
    unit = after.strip(" $€£¥₹.")
    return Number(-face if found["minus"] else face, _SCALES.get(_scale(found)), unit)


def same_number(answer: Number, expected: Number, tolerance: float = 0, question: str = "") -> bool:
    """Whether two numbers are equal within the tolerance, their units aside.

    6.3% is 0.063. It is also 6.3, as 5 million is 5 where the question speaks of millions.
    """
    readings = [(answer.value, expected.value)]
    understood = [_SCALES["%"], *(_SCALES[name] for name in _SCALES if name in question.casefold())]
    if None in (answer.scale, expected.scale) and (answer.scale or expected.scale) in understood:
        readings.append((answer.face, expected.face))
    return any(abs(a - b) <= Fraction(str(tolerance)) * abs(b) for a, b in readings)


def plain(text: str) -> str:
    """The text without dollar signs, typography, and the LaTeX that only lays a formula out."""
    text = _VULGAR_FRACTION.sub(lambda found: " " + unicodedata.normalize("NFKC", found[1]), text)
    text = plain_characters(text).translate(_SIGNS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def written(found: re.Match[str]) -> str:
    """A matched number without its currency and separators."""
    if found["compound"]:
        return found[0]
    scale = _scale(found)
    sign, space = "-" if found["minus"] else "", " " if scale.isascii() and scale.isalpha() else ""
    return f"{sign}{_digits(found)}{space}{scale}"


def _digits(found: re.Match[str]) -> str:
    if found["under"]:
        return f"{found['whole'] or ''} {found['over']}/{found['under']}".strip()
    if found["european"]:
        return re.sub("[. ]", "", found["european"]).replace(",", ".")
    return re.sub("[, ']", "", found["grouped"] or found["plain"])


def _fraction(found: re.Match[str]) -> Fraction:
    return int(found["whole"] or 0) + Fraction(int(found["over"]), int(found["under"]))


def _scale(found: re.Match[str]) -> str:
    scale = (found["scale"] or "").casefold()
    return "%" if scale.startswith("per") else scale
