"""Numbers as people and models write them."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from app.prompting.text import normalise

_SCALES = {
    "%": Fraction(1, 100),
    "thousand": Fraction(10**3),
    "million": Fraction(10**6),
    "billion": Fraction(10**9),
    "trillion": Fraction(10**12),
}
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: str(value) for value, word in enumerate(_WORDS.split())}

# Every repeat is bounded, so that no reply makes a number too large to compute with.
_NUMBER = re.compile(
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
      | (?P<grouped>\d{1,3}(?:(?:,\d\d){0,5}(?:,\d{3}){1,20}|(?:[ ']\d{3}){1,20})(?:\.\d{1,60})?)
      | (?P<european>\d{1,3}(?:(?:\.\d{3}){1,20},\d{1,9}|(?:\.\d{3}){2,20})
          | (?<!\d,)\d{1,30},\d\d?(?!,\d))
      | (?P<plain>(?:\d{1,100}(?:\.\d{1,60})?|(?<![\w.])\.\d{1,60})(?:e[-+]?\d{1,3})?)
      )
      (?!\d)
      (?:\ ?(?P<scale>%|per\ ?cent\b|(?:thousand|million|billion|trillion)\b))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d{1,30})\}\{(\d{1,30})\}")
_LATEX_MARKS = re.compile(r"\\[,!()\[\]]|\\(?=[$%])|\\text(?:bf)?|[{}]")
_VULGAR_FRACTION = re.compile(r" ?([¼-¾⅐-⅞])")
_SIGNS = str.maketrans("−–⁄％\u00a0\u202f\u2009", "--/%   ")
_HEDGE = re.compile(r"\d[%*]{0,3},? (?:[a-z]{1,12} )?or (?:maybe )?[-$€£*]{0,3}\d")
_DENIED = re.compile(r"(?:\bnot|n['’]t)(?: be)?[ $€£*]{1,4}$", re.IGNORECASE)
_SENTENCE = re.compile(r"[^\W\d]{1,20} [^\W\d]{1,20} ")
_BOLD = re.compile(r"\*\*([^*]{1,80})\*\*")
_UNITS_BEFORE = re.compile(r"(?:(?:about|approx\.?|rs\.?|usd|us|eur|gbp|inr)|[\s$€£¥₹+~≈])*")
_UNITS_AFTER = re.compile(r"(?:[^\W\d]|[\s$€£¥₹°/.])*")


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
    text = _plain(normalise(text)).strip()
    found = _NUMBER.search(_SPELLED.get(text, text))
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


def same_number(answer: Number, expected: Number, tolerance: float = 0) -> bool:
    """6.3% is 0.063. It is also 6.3, since a question often names the unit that one leaves out."""
    pairs = [(answer.value, expected.value)]
    if answer.scale is None or expected.scale is None:
        pairs.append((answer.face, expected.face))
    return any(abs(a - b) <= Fraction(str(tolerance)) * abs(b) for a, b in pairs)


def stated_number(line: str, question: str = "") -> str | None:
    """The number that follows a mark such as `Answer:`: the first, or a sum's result."""
    numbers = _results(line)
    if _SENTENCE.match(line):
        numbers = _not_given(numbers, question)
    return numbers[0] if numbers else None


def concluding_number(line: str, question: str) -> str | None:
    """The number that an unmarked closing sentence arrives at.

    In "She sold 72 clips in 2 months" that is 72, because the question gave the 2.
    """
    numbers = _results(line)
    bold = [number for number in _results(" ; ".join(_BOLD.findall(line))) if number in numbers]
    likely = _not_given(bold or numbers, question)
    return likely[-1] if likely else None


def _not_given(numbers: list[str], question: str) -> list[str]:
    """Those that the question does not hold, or else all."""
    given = set(map(_written, _NUMBER.finditer(_plain(question))))
    return [number for number in numbers if number not in given] or numbers


def _results(line: str) -> list[str]:
    """The numbers after the line's last equals sign. None if it hedges between two."""
    line = _plain(line)
    if _HEDGE.search(line):
        return []
    for part in reversed(re.split("[=≈]", line)):
        numbers = [
            _written(found)
            for found in _NUMBER.finditer(part)
            if not _DENIED.search(part, max(0, found.start() - 12), found.start())
        ]
        if numbers:
            return numbers
    return []


def _plain(text: str) -> str:
    """Without LaTeX and typographers' signs."""
    text = _VULGAR_FRACTION.sub(lambda found: " " + unicodedata.normalize("NFKC", found[1]), text)
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text)
    return _LATEX_MARKS.sub("", _LATEX_FRACTION.sub(r"\1/\2", text)).translate(_SIGNS)


def _written(found: re.Match[str]) -> str:
    """Without currency and separators."""
    if found["compound"]:
        return found[0]
    scale = _scale(found)
    sign, space = "-" if found["minus"] else "", " " if scale.isalpha() else ""
    return f"{sign}{_digits(found)}{space}{scale}"


def _digits(found: re.Match[str]) -> str:
    if found["under"]:
        return f"{found['whole'] or ''} {found['over']}/{found['under']}".strip()
    if found["european"]:
        return found["european"].replace(".", "").replace(",", ".")
    return re.sub("[, ']", "", found["grouped"] or found["plain"])


def _fraction(found: re.Match[str]) -> Fraction:
    return int(found["whole"] or 0) + Fraction(int(found["over"]), int(found["under"]))


def _scale(found: re.Match[str]) -> str:
    scale = (found["scale"] or "").casefold()
    return "%" if scale.startswith("per") else scale
