"""What is stated beside a number: its unit or currency, and words such as `per day`."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import regex

from casebook.reading.numbers import NUMBER, parse_number, plain, written
from casebook.reading.unit_words import AMOUNTS, CHANGES, FILLERS, LINKS, PERIODS, UNITS, names_in

_AFTER = regex.compile(r"(?:[\p{L}\p{M} €£¥₹°/²³]|(?<=\p{L})\^?\{?[23]\}?(?!\d)){0,60}")
_NEXT_CLAUSE = re.compile(
    r"\b(?:and|or|but|so|because|since|if|when|while|which|that|is|are|was|were|will|would|should"
    r"|I)\b.*"
)
_CURRENCY_BEFORE = re.compile(r"([€£¥₹]|\b(?:usd|eur|gbp|inr|jpy|cny|chf|rs))\.? ?\Z", re.I)
_DOLLAR_BEFORE = re.compile(r"(?:US)?\\?\$ ?(?=-?\.?\d)")
_DOLLAR_AFTER = re.compile(r"(?<=\d) ?\$")
_TEMPERATURES = {("celsius",), ("fahrenheit",), ("kelvin",)}


class Stated(NamedTuple):
    """Of `5 mg per day`, the unit is `milligram` and the details are `day`."""

    unit: tuple[str, ...]
    details: tuple[str, ...]

    @property
    def is_common(self) -> bool:
        return bool(self.unit) and set(self.unit) <= UNITS


def with_unit(number: str, line: str) -> str:
    """A number that was read from a line, with what the line states beside it."""
    words = _words_beside(line, number).removeprefix("%").strip()
    while " " in words and not parse_number(f"{number} {words}"):  # a bound or a variable follows
        words = _clause(words.rpartition(" ")[0])
    if words.startswith("USD") and not number.startswith("-"):
        return f"${number}{words.removeprefix('USD')}"
    return f"{number} {words}".strip()


def stated(number: str) -> Stated:
    """What is stated beside the number, which is equal for `5 kg` and `5 kilograms in all`."""
    return _split(names_in(_words_beside(number)))


def units_agree(answer: str, expected: str) -> bool:
    """False if they state different things. Either may leave its unit or its details out."""
    ours, theirs = stated(answer), stated(expected)
    units = {ours.unit, theirs.unit}
    if ("degree",) in units and units & _TEMPERATURES:  # the scale is left out
        return _agree(ours.details, theirs.details)
    if ours.is_common and theirs.is_common and ours.unit != theirs.unit:
        return False
    return _agree(ours.unit, theirs.unit) and _agree(ours.details, theirs.details)


def same_measurement(answer: str, expected: str) -> bool:
    """Whether both are the same number of the same common unit, as `5kg` and `5.0 kilos` are."""
    ours, theirs = parse_number(answer), parse_number(expected)
    if not ours or not theirs or ours.value != theirs.value:
        return False
    return stated(expected).is_common and stated(answer) == stated(expected)


def _words_beside(line: str, number: str | None = None) -> str:
    """The words with the line's last number, or with the last that is `number`. May be empty."""
    is_bare = parse_number(line) is not None
    if (line.count("$") - line.count("\\$")) % 2 or "\\$" in line:  # two of them enclose LaTeX
        line = _DOLLAR_AFTER.sub(" USD", _DOLLAR_BEFORE.sub("USD ", line))
    text = plain(line)
    places = [each for each in NUMBER.finditer(text) if number in (None, written(each))]
    for place in reversed(places):
        after = _clause(text[place.end() :])
        if written(place).endswith("%"):
            return f"% {after}"
        if currency := _CURRENCY_BEFORE.search(text[: place.start()]):
            return f"{currency[1]} {after}".strip()
        if after and (is_bare or _opens_with_unit(after)):
            return after
    return ""


def _clause(text: str) -> str:
    """The words up to the end of the clause, without the last ones if they state nothing."""
    words = _NEXT_CLAUSE.sub("", _AFTER.findall(text)[0]).split()
    if words == ["in"] and not any(map(str.isalnum, text.partition("in")[2])):  # inches
        return "in"
    while words and words[-1].casefold() in FILLERS | LINKS:
        words.pop()
    return " ".join(words)


def _opens_with_unit(clause: str) -> bool:
    """Tells a unit from a sentence's other words: a common one, a symbol, or the last word."""
    names = names_in(clause)
    is_symbol = any(map(str.isupper, clause.split()[0][1:]))
    is_last = len(list(takewhile(lambda name: name != "per", names))) <= 1
    return is_symbol or is_last or names[0] in UNITS | CHANGES | {"degree"}


def _split(names: list[str]) -> Stated:
    if names[:1] == ["degree"] and tuple(names[1:2]) in _TEMPERATURES:
        names = names[1:]
    if length := _common_length(names):
        # Each side of `per` is sorted, since `m²` is `square meters` but `mg/kg` is not `kg/mg`.
        sides = [sorted(side.split()) for side in " ".join(names[:length]).split(" per ")]
        unit = [name for side in sides for name in ("per", *side)][1:]
        rest = names[length:]
    else:
        head = takewhile(lambda name: name not in LINKS, names)
        unit = [name for name in head if name not in FILLERS | CHANGES]
        rest = [name for name in names if name not in unit]
    return Stated(tuple(unit), tuple(name for name in rest if name not in FILLERS | LINKS))


def _common_length(names: list[str]) -> int:
    """How many of the first names make up a common unit. `per day` is a detail, not part of it."""
    if names and names[0] in AMOUNTS:
        return 1
    for n, (name, following) in enumerate(zip(names, [*names[1:], ""], strict=False)):
        if name not in UNITS or (name == "per" and (n == 0 or following not in UNITS - PERIODS)):
            return n
    return len(names)


def _agree(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether the longer has all the words of the shorter, in order: `red apples` are `apples`."""
    short, long = sorted((one, other), key=len)
    unread = iter(long)
    return all(any(_is_same_word(word, each) for each in unread) for word in short)


def _is_same_word(one: str, other: str) -> bool:
    """Whether they differ at most in their endings, as `Kilogramm` and `kilogram` do."""
    short, long = sorted((one, other), key=len)
    stem = short[: max(4, len(short) - 1)]
    return long.startswith(stem) and len(long) - len(short) <= 2
