"""Tells running text from a name, a label or a number."""

import regex

from casebook.reading.text import UNSPACED

PROSE_WORDS = 5
OPENING = 1000
"""A text is judged by this many characters."""
_UNSPACED = regex.compile(f"[{UNSPACED}]")


def is_prose(text: str) -> bool:
    """Whether it has five words or more. In a script without spaces, a word is two characters."""
    opening = text[:OPENING]
    unspaced = len(_UNSPACED.findall(opening))
    return len(_UNSPACED.sub(" ", opening).split()) + unspaced / 2 >= PROSE_WORDS


def is_sentence(text: str) -> bool:
    """Whether it is prose, or a few words that end as a sentence does."""
    return is_prose(text) or (" " in text and text[-1] in ".!?")
