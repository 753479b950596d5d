"""Tells a table whose first line is data from one that has a header."""

import re
from collections.abc import Sequence

from app.datasets import names
from app.datasets.answer_kinds import classes, is_prose, tally
from app.datasets.values import listed
from casebook.errors import Invalid
from casebook.prompting.text import fold

_NUMBER = re.compile(r"[-+]?[\d.,:/ -]*\d")
_MOST_COLUMNS = 40
_USUAL_SHARE = 0.1


def check_header(header: Sequence[str], below: Sequence[Sequence[str]]) -> None:
    """Each column votes on whether its name is like its values. A conventional name settles it."""
    # A data frame's default names are 0, 1 and so on.
    if all(name == str(n) for n, name in enumerate(filter(None, header))):
        return
    votes = 0
    for column, name in enumerate(header[:_MOST_COLUMNS]):
        values = [row[column].strip() for row in below if row[column:] and row[column].strip()]
        if not name or not values:
            continue
        if fold(name) in map(fold, values):
            votes += 1
        elif len(name) > 1 and (names.plain(name) in names.CONVENTIONAL or names.is_row_id(name)):
            return
        else:
            votes += _likeness(name, values)
    if votes > 0:
        raise Invalid(
            "missing_header",
            f"The file seems to have no header: its first line reads like a row of data "
            f"({listed(header, 3)}). Add the missing header, a first line such as 'text,label'. "
            "If it has one, set task.answer_field.",
            "task.answer_field",
        )


def _likeness(name: str, values: Sequence[str]) -> int:
    """1 if the name is like the values, -1 if it is unlike them, and 0 if there is no telling."""
    shape = _shape(name)
    share = sum(_shape(value) == shape for value in values) / len(values)
    if share < _USUAL_SHARE:
        return -1
    # A header is short too, but it is not among labels that repeat.
    return -bool(classes(tally(values))) if shape == "short" else 1


def _shape(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return "number"
    if text.endswith(("?", "？")):
        return "question"
    return "sentence" if is_prose(text) or (" " in text and text[-1] in ".!") else "short"
