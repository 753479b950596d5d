"""What kind of answers a field holds: labels, numbers, JSON or prose."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence

from app.datasets import names
from app.domain import limits
from app.domain.values import Row
from app.prompting.fields import as_text, find_field

Tally = Counter[str]
"""How many rows hold each text."""

_NUMBER = re.compile(
    r"[-+−(]?\s?[$€£¥]?\s?[-−]?(\d[\d,]*(\.\d*)?|\.\d+)(e[-+]?\d+|\s?/\s?\d+)?\s?[%€]?\)?", re.I
)
_CLASS_NUMBER = re.compile(r"-?\d{1,9}(\.0)?")
_CLASS_WORDS = {"label", "labels", "class", "category", "intent", "code", "topic", "tag"}
_SCALE_POINTS = 11
"""A rating from 0 to 10 is the longest scale in common use."""
_LABEL_CHARACTERS = 120


def tally(rows: Sequence[Row], field: str) -> Tally:
    found = ((row, field if field in row else find_field(row, field)) for row in rows)
    counts = Counter(as_text(row[name]).strip() for row, name in found if name is not None)
    del counts[""]
    return counts


def spelling_key(text: str) -> str:
    return " ".join(text.split()).casefold()


def merge_spellings(answers: Tally) -> Tally:
    """Counts variants in case and spacing as one answer, under its most common spelling."""
    spelling: dict[str, str] = {}
    merged: Tally = Counter()
    for text, count in sorted(answers.items(), key=lambda item: (-item[1], item[0])):
        merged[spelling.setdefault(spelling_key(text), " ".join(text.split()))] += count
    return merged


def repeat(answers: Tally) -> bool:
    """Whether a new row would most likely have an answer that is here already.

    The share of rows whose answer is seen once estimates the chance of a new one (Good–Turing).
    """
    if not answers or len(answers) > 10 * limits.LABELS:
        return False
    merged = merge_spellings(answers)
    once = sum(count == 1 for count in merged.values())
    return once <= merged.total() / 4


def infer_labels(answers: Tally, field: str) -> list[str]:
    if not repeat(answers) or are_json(answers):
        return []
    labels = list(merge_spellings(answers))
    if not 2 <= len(labels) <= limits.LABELS or max(map(len, labels)) > _LABEL_CHARACTERS:
        return []
    if all(map(_CLASS_NUMBER.fullmatch, labels)):
        return sorted(labels, key=lambda n: (float(n), n)) if _are_classes(labels, field) else []
    if are_numbers(answers) and not _names_classes(field):
        return []
    return sorted(labels, key=spelling_key)


def _are_classes(numbers: Sequence[str], field: str) -> bool:
    """Whole numbers are quantities, unless they lie on a short scale or are named as classes."""
    values = [float(number) for number in numbers]
    on_scale = min(values) <= 1 and max(values) - min(values) < _SCALE_POINTS
    return on_scale or _names_classes(field)


def _names_classes(field: str) -> bool:
    return not _CLASS_WORDS.isdisjoint(names.plain(field).split("_"))


def are_numbers(answers: Tally) -> bool:
    return mostly(answers, lambda text: len(text) < 50 and _NUMBER.fullmatch(text))


def are_json(answers: Tally) -> bool:
    return mostly(answers, _is_json)


def are_prose(answers: Tally) -> bool:
    """Too long for a model to match word for word."""
    return mostly(answers, lambda text: len(text.split(maxsplit=4)) > 4, share=0.5)


def mostly(answers: Tally, holds: Callable[[str], object], share: float = 0.9) -> bool:
    misses_left = (1 - share) * answers.total() + 1e-9
    for text, count in answers.items():
        if not holds(text):
            misses_left -= count
            if misses_left < 0:
                return False
    return bool(answers)


def _is_json(text: str) -> bool:
    try:
        return text.startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False
