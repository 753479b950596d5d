"""Which fields of JSON answers a model gets right."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from casebook.prompting.text import fold
from casebook.reading.json_answers import comparable_json
from casebook.reading.text import plain_characters

_MOST_FIELDS = 100


def field_scores(answers: Iterable[tuple[str | None, str]]) -> dict[str, float]:
    """The share of given answers that agree with the expected ones, by dotted path.

    A list is one field.
    """
    agreements = defaultdict(list)
    for given, expected in answers:
        ours, theirs = comparable_json(given or ""), comparable_json(expected)
        if theirs is None:
            continue
        for path in _paths(json.loads(expected)):
            agrees = ours is not None and _at(ours, path) == _at(theirs, path)
            agreements[".".join(path)].append(agrees)
    commonest = sorted(agreements, key=lambda name: -len(agreements[name]))[:_MOST_FIELDS]
    return {name: fmean(agreements[name]) for name in sorted(commonest)}


def _paths(value: object) -> Iterator[tuple[str, ...]]:
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield from [(name, *rest) for rest in _paths(inner)] or [(name,)]


def _at(value: object, path: tuple[str, ...]) -> object:
    for name in path:
        value = value.get(fold(plain_characters(name))) if isinstance(value, dict) else None
    return value
