"""What kind of answers a field holds: labels, numbers, JSON or prose."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from app.datasets import names
from app.domain import limits
from app.prompting.numbers import parse_number
from app.prompting.structured import json_fields
from app.prompting.text import fold, normalise

T = TypeVar("T")

Tally = Counter[str]
"""How many rows hold each text."""

_SAMPLE = 500
_LABEL_CHARACTERS = 120
_SCALE_POINTS = 11
"""A rating from 0 to 10 is the longest scale in common use."""
_SCALE_POINT = re.compile(r"-?\d\d?(\.0)?")


def tally(texts: Iterable[str]) -> Tally:
    return Counter(filter(None, map(str.strip, texts)))


def mostly(items: Sequence[T], holds: Callable[[T], object]) -> bool:
    """Whether it holds for at least half of an evenly spaced sample."""
    sample = items[:: len(items) // _SAMPLE + 1]
    return 2 * sum(bool(holds(item)) for item in sample) >= max(1, len(sample))


def is_json(text: str) -> bool:
    return text.startswith(("{", "[")) and json_fields(text) is not None


def is_prose(text: str) -> bool:
    """Too long for a model to match word for word."""
    return len(text.split(maxsplit=4)) > 4


def classes(answers: Tally) -> Tally:
    """The answers with their variants merged, if they repeat. Otherwise nothing.

    They repeat if a new row would most likely have one of them. The share of rows whose answer
    is seen once estimates the chance that it would not (Good–Turing).
    """
    if len(answers) > 10 * limits.LABELS:
        return Counter()
    spelling: dict[str, str] = {}
    merged: Tally = Counter()
    for text in sorted(answers, key=lambda text: (-answers[text], len(text), text.swapcase())):
        merged[spelling.setdefault(normalise(text), " ".join(text.split()))] += answers[text]
    once = sum(count == 1 for count in merged.values())
    return merged if once <= merged.total() / 4 else Counter()


def infer_labels(answers: Tally, field: str) -> list[str]:
    """The labels in an order of their own, so that the order of the rows does not matter."""
    counts = classes(answers)
    labels = sorted(counts, key=fold)
    if not 2 <= len(labels) <= limits.LABELS or max(map(len, labels)) > _LABEL_CHARACTERS:
        return []
    if mostly(labels, is_json):
        return []
    numbers = {label: number.value for label in labels if (number := parse_number(label))}
    if 2 * len(numbers) > len(labels) and not _are_classes(counts, field):
        return []
    return sorted(labels, key=lambda label: (label not in numbers, numbers.get(label, 0)))


def _are_classes(numbers: Tally, field: str) -> bool:
    """Numbers are quantities, unless they are named as classes, are few, or form a scale."""
    if names.is_class(field):
        return True
    if len(numbers) > _SCALE_POINTS:
        return False
    if numbers.total() >= 10 * len(numbers):
        return True
    if not all(map(_SCALE_POINT.fullmatch, numbers)):
        return False
    points = sorted(map(float, numbers))
    return points[0] <= 1 and points[-1] - points[0] == len(points) - 1
