"""The words that may follow a number, each under one name."""

import re

import regex

_MEASURES = """
    microgram μg ug mcg|milligram mg|gram g gm|kilogram kg kilo|tonne t ton|ounce oz|pound lb lbs
    |nanometer nm|micrometer μm|millimeter mm|centimeter cm|meter m|kilometer km|inch inches
    |foot ft feet|yard yd|mile mi|hectare ha|acre|microliter μl|milliliter ml cc|centiliter cl
    |deciliter dl|liter l|gallon gal|cup|teaspoon tsp|tablespoon tbsp|millisecond ms|second s sec
    |minute min|hour h hr|day d|week wk|month mo|year yr annum|celsius c|fahrenheit f|kelvin
    |radian rad|volt v|millivolt mv|megavolt MV|kilovolt kv|ampere amp|milliampere ma|ohm ω|watt w
    |milliwatt mW|kilowatt kw|megawatt mw|gigawatt gw|wh|kwh|mWh|mwh|gwh|joule j|millijoule mJ
    |kilojoule kj|megajoule mj|calorie cal kcal|newton|pascal pa|millipascal mPa|kpa|megapascal mpa
    |bar|psi|mmhg|hertz hz|millihertz mHz|kilohertz khz|megahertz mhz|gigahertz ghz|mole mol
    |millimole mmol|millimolar mM|nanomolar nM|iu|bit|kilobit Kb kbit|megabit Mb mbit
    |gigabit Gb gbit|terabit Tb|byte|kilobyte kb|megabyte mb|gigabyte gb|terabyte tb|cent
    |square sq squared ² 2|cubic cubed ³ 3|per /
"""
_AMOUNTS = """
    dollar usd|euro eur €|pound gbp £|yen jpy ¥ cny yuan|rupee inr rs ₹|franc chf|cad|aud|peso
    |percent % percentage pct prozent procent процент процента процентов
"""
_CHANGES = """
    increase rise growth gain up higher more|decrease fall drop decline reduction down lower less
"""


def _by_spelling(table: str) -> dict[str, str]:
    return {each: names.split()[0] for names in table.split("|") for each in names.split()}


_NAMES = _by_spelling(f"{_MEASURES}|{_AMOUNTS}|{_CHANGES}|degree °")
"""A spelling with a capital is one whose case tells two units apart. Others match in any case."""
AMOUNTS = set(_by_spelling(_AMOUNTS).values())
"""Currencies and percent, which are a whole unit by themselves: `$5 an hour` is in dollars."""
UNITS = set(_by_spelling(_MEASURES).values()) | AMOUNTS
CHANGES = set(_by_spelling(_CHANGES).values())
PERIODS = {"day", "week", "month", "year"}

_LINKS = "of in on at to for from by with within over during after before than as per"
LINKS = set(_LINKS.split())
"""Words that end a unit, and may lead to more about it."""
_FILLERS = "a an the all total each every left remaining altogether overall exactly only now old"
FILLERS = set(_FILLERS.split())
"""Words that state nothing about a number."""

_PHRASES = [
    (re.compile(pattern, re.IGNORECASE), words)
    for pattern, words in [
        (r"\bmph\b", "mi/h"),
        (r"\bk[pm]h\b", "km/h"),
        (r"\b([kmg]b)ps\b", r"\1/s"),
        (r"(met|lit)re", r"\1er"),
        (r"^in(?= ?(?:$|[/²³^]))", "inch"),
        (r"\b(?:pour|por|per) ci?ento?\b", "percent"),
        (r"\b(?:an?|each|every) (?=(?:second|minute|hour|day|week|month|year)\b)", "per "),
        (r"\b(hour|week|month|year)ly\b", r"per \1"),
        (r"\bdaily\b", "per day"),
        (r"\bannually\b", "per year"),
        *((rf"° ?{way[0]}\b", f"° {way}") for way in ("north", "south", "east", "west")),
    ]
]
_WORD = regex.compile(r"[\p{L}\p{M}]+|[%€£¥₹°/²³]|(?<=\p{L}\^?\{?)[23](?!\d)")


def names_in(text: str) -> list[str]:
    """The text's words, which are equal for `mg/day` and `milligrams daily`."""
    for pattern, words in _PHRASES:
        text = pattern.sub(words, text)
    return list(map(_name, _WORD.findall(text)))


def _name(word: str) -> str:
    folded = word.casefold()
    if folded in LINKS:
        return folded
    spellings = (word, folded, folded.removesuffix("s"))
    return next((_NAMES[each] for each in spellings if each in _NAMES), folded)
