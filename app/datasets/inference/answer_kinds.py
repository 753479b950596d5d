"""What kind of answers a field holds: labels, numbers, JSON, code or prose."""

import re
from collections import Counter
from collections.abc import Iterable

import regex

from app.datasets import names
from app.datasets.prose import OPENING, PROSE_WORDS, is_prose
from app.datasets.sampling import mostly
from app.datasets.values import quoted
from casebook.errors import Invalid
from casebook.prompting.lookup import as_text, field_value
from casebook.prompting.text import fold
from casebook.reading.json_answers import comparable_json
from casebook.reading.numbers import parse_number
from casebook.reading.text import canonical, words
from casebook.schemas import limits
from casebook.schemas.task import Task
from casebook.schemas.values import Row

Tally = Counter[str]
"""How many rows hold each text."""

_LABEL_CHARACTERS = 120
_FEW_ROWS = 60
_SCALE_POINTS = 11
"""A rating from 0 to 10 is the longest scale in common use."""
_SCALE_POINT = re.compile(r"-?\d\d?(\.0)?")
_WHOLE_NUMBER = re.compile(r"\A(-?\d+)\.0+\Z")
_CODE = re.compile(
    r"\w\((?!s\))|\w\[|\w_\w|[{}|\\]|[=!<>]=|\s[<>=]\s|\w=\S|&&|\s--?[A-Za-z]|\$[A-Za-z(]"
    r"|\s[.~]?/\w|\(\s?[a-z_.]+ \(|;\s*$"
    r"|^(?i:select\s.+\sfrom\s+\S+(?:\s+(?:where|join|group|order|limit|as)\s|$))"
    r"|^(?:(?i:insert into|delete from)|SELECT|UPDATE|CREATE|MATCH|WITH) "
)
# A sentence has a capital and small letters, a closing mark, a script without case, or small words.
_SENTENCE = regex.compile(
    r"^\W*\p{Lu}.*\s\p{Ll}|\w[.!?][\"”')]?(?:\s|$)|\p{Lo}"
    r"|\b(?:the|a|an|of|to|in|on|is|are|was|it|for|with|that|you|i|we|my|not|der|die|das|ist|ich"
    r"|le|la|les|de|est|el|en|es|que|il|di|um|не|в|на)\b"
)


def tally(texts: Iterable[str]) -> Tally:
    return Counter(filter(None, map(str.strip, texts)))


def cleaned(labels: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, labels))))


def is_json(text: str) -> bool:
    return text.startswith(("{", "[")) and comparable_json(text) is not None


def is_code(text: str) -> bool:
    """A command, query or program, in which one sign changes everything."""
    return bool(_CODE.search(text[:OPENING])) and not re.search(r"[^\W\d]{2}[.!?。]$", text[-3:])


def is_sentence(text: str) -> bool:
    """Prose that other words could say as well: not code, nor a sequence such as a sorted list."""
    items = fold(text[:OPENING]).split()
    is_sorted = len(items) >= PROSE_WORDS and items == sorted(items) and text[-1:].isalpha()
    is_worded = is_prose(text) and bool(_SENTENCE.search(text[:OPENING]))
    return is_worded and not is_sorted and not is_code(text)


def metric_needed(task: Task, example: str) -> Invalid:
    """The refusal for answers that are sentences, which no metric without a model scores safely."""
    return Invalid(
        "metric_needed",
        f"The answers in {quoted(task.answer_field)} are sentences, such as {quoted(example)}, "
        "which other words could say as well. Set task.metric to 'judge' (a model compares the "
        "meaning, at one more call for each reply), 'token_f1' (shared words, which a 'not' hardly "
        "changes), 'exact' or 'set' (word for word), or give a scorer of your own.",
        "task.metric",
    )


def reorders_input(task: Task, row: Row, answer: str) -> bool:
    """Whether the answer is the words that its input ends in, so that their order is the task."""
    ordered = words(answer)
    texts = (words(as_text(field_value(row, name))) for name in task.input_fields)
    ends = (text[-len(ordered) :] for text in texts)
    return any(end != ordered and sorted(end) == sorted(ordered) for end in ends)


def classes(answers: Tally) -> Tally:
    """The answers with their variants merged, if they repeat. Otherwise nothing.

    They repeat if a new row would most likely have one of them. The share of rows whose answer
    is seen once estimates the chance that it would not (Good–Turing).
    """
    if len(answers) > 10 * limits.LABELS:
        return Counter()
    merged = merged_spellings(answers)
    return merged if _seen_once(merged) <= merged.total() / 4 else Counter()


def _few_classes(answers: Tally, field: str) -> Tally:
    """The same for so few rows that labels have had little chance to repeat."""
    texts = list(answers)
    if answers.total() > _FEW_ROWS or mostly(texts, lambda t: is_prose(t) or parse_number(t)):
        return Counter()
    merged = merged_spellings(answers)
    if names.is_class(field) and not names.has_word(field, frozenset({"code"})):
        repeats = _seen_once(merged) < merged.total()
    else:
        repeats = _seen_once(merged) <= merged.total() / 2 and not mostly(texts, is_code)
    return merged if repeats else Counter()


def _seen_once(answers: Tally) -> int:
    return sum(count == 1 for count in answers.values())


def merged_spellings(answers: Tally) -> Tally:
    """Counts each answer's variants together, under the commonest."""
    spelling: dict[str, str] = {}
    merged: Tally = Counter()
    for text in sorted(answers, key=lambda text: (-answers[text], len(text), text.swapcase())):
        # `3.0` is `3`, but `1.10` may be a section or a version other than `1.1`.
        key = _WHOLE_NUMBER.sub(r"\1", canonical(text))
        merged[spelling.setdefault(key, " ".join(text.split()))] += answers[text]
    return merged


def infer_labels(answers: Tally, field: str) -> list[str]:
    """Lists the labels, if the answers are labels, in an order that is not the rows' own."""
    counts = classes(answers) or _few_classes(answers, field)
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
    """Whether numbers are classes: they are named as such, are few, or form a scale."""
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
