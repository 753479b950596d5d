"""Fields that say something about a row, and are no part of its task."""

from collections.abc import Sequence

from app.datasets import names
from app.datasets.inference.answer_kinds import classes, tally
from app.datasets.layouts.paths import values_of
from app.datasets.prose import is_prose
from app.datasets.sampling import mostly, sample
from casebook.prompting.lookup import as_text
from casebook.schemas.values import Row

_PARTS = names.INPUTS | names.CONTEXTS | names.ANSWERS | names.RATIONALES


def is_metadata(field: str, rows: Sequence[Row]) -> bool:
    """Whether the field is named as a note, is seldom filled, or holds tags, flags or the like.

    Text that differs from row to row may be a second input, and so may a shared passage.
    """
    name = names.plain(field)
    if name in _PARTS and name != "comment":
        return False
    texts = list(map(as_text, values_of(field, rows)))
    if names.is_note(field) or 2 * len(texts) < len(sample(rows)):
        return True
    if name == "comment" or mostly(texts, is_prose):
        return False
    return bool(classes(tally(texts))) or mostly(texts, _is_stamp)


def _is_stamp(text: str) -> bool:
    """A date, a decimal score or an address. A whole number may be an option or an operand."""
    is_figures = text[0].isdigit() and not text.isdigit() and sum(map(str.isalpha, text)) <= 3
    return is_figures or (" " not in text and ("@" in text or "://" in text))
