"""How right an answer is, from 0 to 1. The `judge` metric needs a model: see judge.py."""

from collections import Counter
from collections.abc import Callable

from app.domain.task import Task
from app.domain.values import Row
from app.prompting.answers import gold
from app.prompting.choices import read_option
from app.prompting.fields import find_options
from app.prompting.labels import label_set
from app.prompting.numbers import parse_number, same_number
from app.prompting.replies import first_line
from app.prompting.structured import json_fields
from app.prompting.text import normalise, words


def score(task: Task, answer: str | None, row: Row) -> float:
    """The score of what `extract_answer` read. No readable answer is a wrong one."""
    if answer is None:
        return 0.0
    return float(_METRICS[task.metric](task, answer, gold(task, row), row))


def _exact(task: Task, answer: str, expected: str, row: Row) -> float:
    if expected in task.labels:
        return label_set(task.labels).match(answer) == expected
    return normalise(expected) in (normalise(answer), normalise(first_line(answer)))


def _number_or_choice(task: Task, answer: str, expected: str, row: Row) -> float:
    """The row decides, since one dataset may hold options, numbers and words."""
    options = find_options(task, row)
    if options and (right := read_option(options, expected)):
        picked = read_option(options, answer)
        return picked is not None and options.texts[picked] == options.texts[right]
    ours, theirs = parse_number(answer), parse_number(expected)
    if ours and theirs:
        return same_number(ours, theirs, task.tolerance)
    return _compact(answer) == _compact(expected)


def _compact(text: str) -> str:
    """`6:45 A.M.` and `6:45am` alike."""
    return normalise(text).replace("a.m", "am").replace("p.m", "pm").replace(" ", "")


def _token_f1(task: Task, answer: str, expected: str, row: Row) -> float:
    ours, theirs = Counter(words(answer)), Counter(words(expected))
    return 2 * (ours & theirs).total() / max(1, ours.total() + theirs.total())


def _json(task: Task, answer: str, expected: str, row: Row) -> float:
    """The share of fields that agree, out of those that either side has."""
    ours, theirs = json_fields(answer), json_fields(expected)
    if not ours or not theirs:
        return normalise(answer) == normalise(expected)
    return len(ours.items() & theirs.items()) / len(ours.keys() | theirs.keys())


_METRICS: dict[str, Callable[[Task, str, str, Row], float]] = {
    "exact": _exact,
    "number": _number_or_choice,
    "choice": _number_or_choice,
    "token_f1": _token_f1,
    "json": _json,
}
