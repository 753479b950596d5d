"""The unit or currency that stands beside a number."""

import re

import regex

from app.scoring.numbers import NUMBER, parse_number, plain, written

_NAMES = """
    microgram μg ug mcg|milligram mg|gram g gm|kilogram kg kilo|tonne t ton|ounce oz|pound lb lbs
    |nanometer nm|micrometer μm|millimeter mm|centimeter cm|meter m|kilometer km|inch inches
    |foot ft feet|yard yd|mile mi|hectare ha|acre|microliter μl|milliliter ml cc|centiliter cl
    |deciliter dl|liter l|gallon gal|cup|teaspoon tsp|tablespoon tbsp|millisecond ms|second s sec
    |minute min|hour h hr|day|week wk|month|year yr|celsius c|fahrenheit f|kelvin|radian rad
    |volt v|millivolt mv|kilovolt kv|ampere amp|milliampere ma|ohm ω|watt w|kilowatt kw|mw|wh|kwh
    |joule j|kilojoule kj|calorie cal kcal|newton|pascal pa|kpa|mpa|bar|psi|mmhg|hertz hz
    |kilohertz khz|megahertz mhz|gigahertz ghz|mole mol|millimole mmol|iu|bit|byte|kilobyte kb
    |megabyte mb|gigabyte gb|terabyte tb|cent
    |square sq ² 2|cubic ³ 3|per /|degree °|percent
"""
_CURRENCIES = """
    dollar usd|euro eur €|pound gbp £|yen jpy ¥ cny yuan|rupee inr rs ₹|franc chf|cad|aud|peso
"""
_UNITS = {
    name: names.split()[0]
    for names in f"{_NAMES}|{_CURRENCIES}".split("|")
    for name in names.split()
}
"""Each way to write a common unit, with that unit's name."""
_MONEY = {names.split()[0] for names in _CURRENCIES.split("|")}
_NO_UNIT = re.compile(
    r"(?:^| |(?=/))(?:(?:per |/ ?)(?:day|week|month|year)|left|total|each|altogether|remaining"
    r"|more|overall|daily|increase|decrease)$"
)
"""Words after a number that only say what the question asked."""
_SHORTHANDS = {"mph": "mi/h", "kph": "km/h", "kmh": "km/h", "metre": "meter", "litre": "liter"}
_SHORTHAND = re.compile("|".join(_SHORTHANDS))
_PART = regex.compile(r"[^\W\d_²³]+|[€£¥₹°/²³]|(?<=\p{L}\^?\{?)[23](?!\d)")
_AFTER = regex.compile(r"(?:[\p{L}\p{M} €£¥₹°/²³]|(?<=\p{L})\^?\{?[23]\}?(?!\d)){0,60}")
_CURRENCY_BEFORE = re.compile(r"([€£¥₹]|\b(?:usd|eur|gbp|inr|jpy|cny|chf|rs))\.? ?\Z", re.I)
_DOLLAR_BEFORE = re.compile(r"(?:US)?\\?\$ ?(?=-?\.?\d)")
_DOLLAR_AFTER = re.compile(r"(?<=\d) ?\$")


def with_unit(number: str, line: str) -> str:
    """A number that was read from a line, with the unit that it has there."""
    unit = unit_in(line, number)
    if unit == "USD" and not number.startswith("-"):
        return f"${number}"
    return f"{number} {unit}".strip()


def unit_in(line: str, number: str | None = None) -> str:
    """The unit of the line's last number, or of the last that is `number`. It may be empty.

    Within a sentence only common units are told from other words. At its end, any word is one.
    """
    is_bare = parse_number(line) is not None
    if (line.count("$") - line.count("\\$")) % 2 or "\\$" in line:  # two of them enclose LaTeX
        line = _DOLLAR_AFTER.sub(" USD", _DOLLAR_BEFORE.sub("USD ", line))
    text = plain(line)
    places = [each for each in NUMBER.finditer(text) if number in (None, written(each))]
    for place in reversed(places):
        after = _AFTER.findall(text[place.end() :])[0].strip()
        is_last_word = " " not in after and text[place.end() :].strip(" .!。") == after
        after = _NO_UNIT.sub("", after)
        if currency := _CURRENCY_BEFORE.search(text[: place.start()]):
            return currency[1]
        if unit := after if is_bare or is_last_word else _NO_UNIT.sub("", _common_unit(after)):
            return unit
    return ""


def unit_names(number: str) -> list[str]:
    """The words of a number's unit, which are equal for `5 kg` and `5 kilograms`."""
    return ["percent"] if "%" in number else _names(unit_in(number))


def units_agree(answer: str, expected: str) -> bool:
    """False if both numbers have a unit, and it is not the same one."""
    ours, theirs = unit_names(answer), unit_names(expected)
    if not ours or not theirs:
        return True
    if ours[0] in _MONEY and theirs[0] in _MONEY:  # `$5 an hour` is read as `$5`
        return ours[0] == theirs[0]
    common = [_measure(names) for names in (ours, theirs)]
    if all(common):
        return common[0] == common[1]
    # `5 red apples` are `5 apples`, and `Kilogramm` is `kilogram`.
    return any(_is_same_word(one, other) for one in ours for other in theirs)


def same_measurement(answer: str, expected: str) -> bool:
    """Whether both are the same number of the same common unit, as `5kg` and `5.0 kilos` are."""
    ours, theirs = parse_number(answer), parse_number(expected)
    if not ours or not theirs or ours.value != theirs.value:
        return False
    names = _names(theirs.unit)
    return bool(_measure(names)) and _names(ours.unit) == names and units_agree(answer, expected)


def _common_unit(text: str) -> str:
    """The common units that the text opens with, as it writes them."""
    end = 0
    for part in _PART.finditer(text):
        names = _names(part[0])
        if not _measure(names) and names != ["degree"]:
            break
        if names != ["per"]:
            end = part.end()
    return text[:end].replace("{", "")


def _names(unit: str) -> list[str]:
    """The unit's words, with each common unit under its one name."""
    parts = _PART.findall(_SHORTHAND.sub(lambda found: _SHORTHANDS[found[0]], unit.casefold()))
    return [_UNITS.get(part) or _UNITS.get(part.removesuffix("s")) or part for part in parts]


def _measure(names: list[str]) -> list[str]:
    """Those that are common units, in any order: `m²` is `square meters`, and `°C` is `C`."""
    return sorted(name for name in names if name in _UNITS and name != "degree")


def _is_same_word(one: str, other: str) -> bool:
    """Whether they differ at most in their endings. `in` is short for `inch`."""
    short, long = sorted((one, other), key=len)
    stem = short[: max(4, len(short) - 1)]
    return long.startswith(stem) and len(long) - len(short) <= 2
