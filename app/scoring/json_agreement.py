"""How far two JSON values agree, field by field. Both are as `comparable_json` gives them."""

from collections.abc import Iterator
from itertools import zip_longest

from casebook.reading.json_answers import are_records

_UNTAGGED = "o"
_DEFAULTS: tuple[object, ...] = ("", [], {}, "null", "none", "n/a", "false", "0", _UNTAGGED)
"""What a model can write without reading the input."""
_TOOL = {"name", "tool", "tool_name", "function", "action"}
_ARGUMENTS = {"arguments", "args", "parameters", "params", "input", "action_input"}
_MOST_MATCHED = 300
"""Matching takes time by the square, so further records go by position."""

Path = tuple[str | int, ...]


def agreement(ours: object, theirs: object) -> float:
    """The share of fields that agree, of those in which either side has more than a default."""
    outcomes = list(_outcomes(ours, theirs))
    return sum(outcomes) / len(outcomes) if outcomes else 1.0


def _outcomes(ours: object, theirs: object) -> Iterator[bool]:
    """Whether each field that counts agrees. None stands for a field that one side lacks."""
    if ours == theirs and (ours in _DEFAULTS or _is_untagged_word(ours)):
        return
    if isinstance(ours, dict) and isinstance(theirs, dict) and _are_alike(ours, theirs):
        for name in ours.keys() | theirs.keys():
            yield from _outcomes(ours.get(name), theirs.get(name))
    elif isinstance(ours, list) and isinstance(theirs, list) and _are_alike(ours, theirs):
        items = _matched(ours, theirs) if are_records(theirs) else zip_longest(ours, theirs)
        for one, other in items:
            yield from _outcomes(one, other)
    else:
        yield from [ours == theirs] * max(1, len(_fields(ours)), len(_fields(theirs)))


def _are_alike(ours: object, theirs: object) -> bool:
    """Whether part of it can be right. A call of another tool is wrong whatever its arguments."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and theirs.keys() & _ARGUMENTS:
        return all(ours.get(key) == theirs[key] for key in theirs.keys() & _TOOL)
    return not (_is_untagged_word(ours) or _is_untagged_word(theirs))


def _is_untagged_word(value: object) -> bool:
    """Whether it is a word with the tag `O`, as in `["the", "O"]`."""
    parts = list(value.values()) if isinstance(value, dict) else value
    return isinstance(parts, list) and len(parts) == 2 and parts.count(_UNTAGGED) == 1


def _matched(ours: list[object], theirs: list[object]) -> Iterator[tuple[object, object]]:
    """Each record with the most similar one of the other side, the closest first."""
    our_fields, their_fields = (list(map(_fields, each[:_MOST_MATCHED])) for each in (ours, theirs))
    candidates = sorted(
        (-len(one & other) / max(1, len(one | other)), n, m)
        for n, one in enumerate(our_fields)
        for m, other in enumerate(their_fields)
    )
    our_rest, their_rest = dict(enumerate(ours)), dict(enumerate(theirs))
    for _, n, m in candidates:
        if n in our_rest and m in their_rest:
            yield our_rest.pop(n), their_rest.pop(m)
    yield from zip_longest(our_rest.values(), their_rest.values())


def _fields(value: object, path: Path = ()) -> set[tuple[Path, object]]:
    """Each innermost value that is no default, with its path."""
    if isinstance(value, dict | list):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        return {field for step, each in inner for field in _fields(each, (*path, step))}
    return set() if value is None or value in _DEFAULTS else {(path, value)}
