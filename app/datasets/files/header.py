"""Tells a table whose first line is data from one that has a header."""

import re
from collections import Counter
from collections.abc import Sequence

from app.datasets import names
from app.datasets.prose import is_sentence
from app.datasets.values import listed
from casebook.errors import Invalid
from casebook.prompting.text import fold

MOST_COLUMNS = 40
"""Only so many are looked at."""
_NUMBER = re.compile(r"[-+]?[\d.,:/ -]*\d")
_USUAL_SHARE = 0.1


def check_header(header: Sequence[str], below: Sequence[Sequence[str]], otherwise: str) -> None:
    """Refuses a header that reads like one of the rows below it. `otherwise` ends the message."""
    if _is_data(header, below):
        raise Invalid(
            "missing_header",
            f"The file seems to have no header: its first line reads like a row of data "
            f"({listed(header, 3)}). Add the missing header, a first line such as 'text,label'. "
            f"If it has one: {otherwise}",
            "task.answer_field",
        )


def _is_data(header: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Each column votes on whether its name is like its values, unless one name settles it."""
    # A data frame's default names are 0, 1 and so on.
    if all(name == str(n) for n, name in enumerate(filter(None, header))):
        return False
    votes, has_value_as_name = 0, False
    for column, name in enumerate(header[:MOST_COLUMNS]):
        values = [row[column].strip() for row in below if row[column:] and row[column].strip()]
        if not name or not values:
            continue
        if fold(name) in map(fold, values) or name.isdigit():
            has_value_as_name = True
        elif len(name) > 1 and (names.plain(name) in names.CONVENTIONAL or names.is_row_id(name)):
            return False
        else:
            votes += _likeness(name, values)
    return has_value_as_name or votes > 0


def _likeness(name: str, values: Sequence[str]) -> int:
    """1 if the name is like the values, -1 if it is unlike them, and 0 if there is no telling."""
    shape = _shape(name)
    if sum(_shape(value) == shape for value in values) < _USUAL_SHARE * len(values):
        return -1
    if shape != "short":
        return 1
    # A name is short too, but it is not among values that repeat.
    seen_once = sum(count == 1 for count in Counter(map(fold, values)).values())
    return -1 if seen_once <= len(values) / 4 else 0


def _shape(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return "number"
    if text.endswith(("?", "？")):
        return "question"
    return "sentence" if is_sentence(text) else "short"
