"""Finds the cases in which a field's name suggests a role, and the rest of the data doubts it."""

import re
from collections.abc import Sequence

from app.datasets import names
from app.datasets.inference.answer_kinds import Tally, classes, tally
from app.datasets.layouts.paths import values_of
from app.datasets.sampling import mostly, sample
from casebook.prompting.lookup import as_text, field_value
from casebook.prompting.text import fold
from casebook.schemas.values import Row

_LEAST_ROWS = 5
"""Fewer rows may share an answer by chance."""
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([T ]+\d\d?:\d\d[\d:.+ APMUTCZ-]*)?"
)


def other_answers(answer: str, fields: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """The fields that have as good a claim to be the answer as the one that is named like it."""
    parts = names.INPUTS | names.CONTEXTS | names.RATIONALES
    others = [
        field
        for field in fields
        if field != answer
        and names.plain(field) not in parts
        and not names.is_note(field)
        and not names.has_word(field, names.PREDICTION_WORDS | names.RATIONALES)
    ]
    if names.has_word(answer, names.TRUTH_WORDS):
        return []
    if names.plain(answer) in names.ANSWERS - names.OUTPUTS:
        return [field for field in others if names.has_word(field, names.TRUTH_WORDS)]
    words = names.TRUTH_WORDS
    if names.plain(answer) in names.OUTPUTS:
        words |= names.ANSWERS | names.LIKELY_ANSWERS
    labels = set(map(fold, classes(_sampled(answer, rows))))
    return [
        field
        for field in others
        if names.has_word(field, words)
        or mostly(list(_sampled(field, rows)), lambda value: fold(value) in labels)
    ]


def only_value(field: str, rows: Sequence[Row]) -> str | None:
    """The value that the field has wherever it is filled, if there is just one."""
    texts = filter(None, (as_text(field_value(row, field)).strip() for row in rows))
    first, count = next(texts, None), 1
    for text in texts:
        if text != first:
            return None
        count += 1
    return first if count >= _LEAST_ROWS else None


def is_timestamp(field: str, rows: Sequence[Row]) -> bool:
    """Whether it says when a row was made. A date in a field named as an input is an input."""
    if names.plain(field) in names.INPUTS:
        return False
    return names.is_time(field) or mostly(list(_sampled(field, rows)), _DATE.fullmatch)


def shows_label(field: str, answer: str, rows: Sequence[Row]) -> bool:
    """Whether a heading carries its row's label, as `[billing] #12` and `BIL-12` do."""
    if names.plain(field) not in names.HEADINGS:
        return False
    labels = {_words(label) for label in classes(_sampled(answer, rows))}
    cells = [
        (_words(as_text(field_value(row, field))), _words(as_text(field_value(row, answer))))
        for row in sample(rows)
    ]
    cells = [(text, label) for text, label in cells if text.strip() and label in labels]
    if len({label for _, label in cells}) < 2:
        return False
    named = [label for text, label in cells if _longest_in(text, labels) == label]
    if len(set(named)) > 1 and 2 * len(named) >= len(cells):
        return True
    forms = {(re.sub(r"\d+", "", text), label) for text, label in cells}
    return len(forms) == len({form for form, _ in forms}) == len({label for _, label in forms})


def _longest_in(text: str, labels: set[str]) -> str | None:
    """The one label in the text, other than those that are part of it."""
    found = sorted((label for label in labels if label in text), key=len)
    return found[-1] if found and all(label in found[-1] for label in found) else None


def _words(text: str) -> str:
    """With a space around each word, so that `in` finds only whole words."""
    return " " + " ".join(re.findall(r"[^\W_]+", fold(text))) + " "


def _sampled(field: str, rows: Sequence[Row]) -> Tally:
    return tally(map(as_text, values_of(field, rows)))
