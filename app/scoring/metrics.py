"""How right an answer is, from 0 to 1. The `judge` metric needs a model: see judge.py."""

from collections import Counter
from collections.abc import Callable

from app.scoring.formulas import same_formula
from app.scoring.json_agreement import agreement
from casebook.prompting.expected import accepted
from casebook.prompting.fields import find_options, input_text
from casebook.reading.choices import read_option
from casebook.reading.cleaning import clean_reply
from casebook.reading.json_answers import comparable_json
from casebook.reading.labels import label_set
from casebook.reading.numbers import NUMBER, parse_number, plain, same_number
from casebook.reading.replies import code_block
from casebook.reading.results import stated_number
from casebook.reading.tag_reading import regrouped, tag_set
from casebook.reading.text import canonical, normalise, unwrapped_forms, whole_numbers, words
from casebook.reading.units import same_measurement, units_agree, with_unit
from casebook.schemas.task import Task
from casebook.schemas.values import Row


def is_local(task: Task) -> bool:
    """Whether `score` can score the task, with no call."""
    return task.metric in _METRICS


def score(task: Task, answer: str | None, row: Row) -> float:
    """The score of what `extract_answer` read. No readable answer is a wrong one."""
    if answer is None:
        return 0.0
    metric = _set if task.is_set else _METRICS[task.metric]
    # Answers that were copied from a model's replies may hold its thinking and tokens too.
    right = [
        each if each in task.labels else clean_reply(each) or each for each in accepted(task, row)
    ]
    return float(max((metric(task, answer, each, row) for each in right), default=0))


def _exact(task: Task, answer: str, expected: str, row: Row) -> float:
    if expected in task.labels:
        return label_set(task.labels).match(answer) == expected
    if task.reading != "answer":
        return canonical(answer) in (canonical(expected), canonical(code_block(expected)))
    forms = [whole_numbers(normalise(form)) for form in unwrapped_forms(answer, brackets=True)]
    is_same_text = whole_numbers(normalise(expected)) in forms
    if not parse_number(expected):
        return is_same_text
    if is_same_text:
        return units_agree(answer, expected)  # `mW` is not `MW`
    return same_measurement(_lone_measurement(answer), expected)


def _lone_measurement(text: str) -> str:
    """A sentence's only number, with its unit. Any other text stays as it is."""
    is_sentence = not parse_number(text) and len(NUMBER.findall(text)) == 1
    number = stated_number(text) if is_sentence else None
    return with_unit(number, text) if number else text


def _number_or_choice(task: Task, answer: str, expected: str, row: Row) -> float:
    """Compares options, numbers or words. The row decides which, since one dataset may hold all."""
    options = find_options(task, row)
    if options and (right := read_option(options, expected)):
        picked = read_option(options, answer)
        return picked is not None and options.texts[picked] == options.texts[right]
    question = input_text(task, row)
    ours, theirs = parse_number(answer), parse_number(expected)
    if ours and theirs:
        return same_number(ours, theirs, task.tolerance, question) and units_agree(answer, expected)
    if _compact(answer) == _compact(expected):
        return True
    # The formula that was to be worked out equals its result, but does not give it.
    is_copied = not ours and _compact(answer) in _compact(question)
    return not is_copied and same_formula(answer, expected, task.tolerance)


def _compact(text: str) -> str:
    """The text without spaces, so that `6:45 A.M.` equals `6:45am`."""
    return normalise(plain(text)).replace("a.m", "am").replace("p.m", "pm").replace(" ", "")


def _token_f1(task: Task, answer: str, expected: str, row: Row) -> float:
    """F1 over the words. The same words in another order count as one word wrong."""
    if task.reading != "answer":
        answer, expected = code_block(answer), code_block(expected)
    ours, theirs = words(answer), words(expected)
    shared = Counter(ours) & Counter(theirs)
    length = len(ours) + len(theirs)
    if ours != theirs and shared.total() == len(ours) == len(theirs):
        length += 1
    return 2 * shared.total() / max(1, length)


def _set(task: Task, answer: str, expected: str, row: Row) -> float:
    """F1 over the tags. Under `choice`, only the very same options count."""
    options = find_options(task, row)
    if not task.tags:
        answer = regrouped(answer, expected)
    ours, theirs = (tag_set(text, task.tags, options) for text in (answer, expected))
    if ours == theirs or task.metric == "choice":
        return ours == theirs
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def _json(task: Task, answer: str, expected: str, row: Row) -> float:
    ours, theirs = comparable_json(answer), comparable_json(expected)
    if ours is None or theirs is None:
        return normalise(answer) == normalise(expected)
    return agreement(ours, theirs)


_METRICS: dict[str, Callable[[Task, str, str, Row], float]] = {
    "exact": _exact,
    "number": _number_or_choice,
    "choice": _number_or_choice,
    "token_f1": _token_f1,
    "set": _set,
    "json": _json,
}
