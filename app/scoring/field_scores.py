"""Which fields of JSON answers a model gets right."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from app.scoring.json_answers import json_fields
from casebook.prompting.text import fold

_MOST_FIELDS = 100


def field_scores(answers: Iterable[tuple[str | None, str]]) -> dict[str, float]:
    """By dotted path, from pairs of a given and an expected answer. A list is one field."""
    agreements = defaultdict(list)
    for given, expected in answers:
        ours, theirs = json_fields(given or "") or {}, json_fields(expected)
        for path in _paths(json.loads(expected)) if theirs else ():
            start = tuple(map(fold, path))
            its = [
                {at: value for at, value in leaves.items() if at[: len(start)] == start}
                for leaves in (ours, theirs or {})
            ]
            agreements[".".join(path)].append(its[0] == its[1])
    commonest = sorted(agreements, key=lambda name: -len(agreements[name]))[:_MOST_FIELDS]
    return {name: fmean(agreements[name]) for name in sorted(commonest)}


def _paths(value: object) -> Iterator[tuple[str, ...]]:
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield from [(name, *rest) for rest in _paths(inner)] or [(name,)]
