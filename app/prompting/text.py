"""What is forgiven when two pieces of text are compared."""

import re
import unicodedata
from collections.abc import Iterator

import regex

_PAIRS = ("**", "__", "``", '""', "''", "“”", "‘’", "„“", "«»", "「」", "()", "[]", "<>", "（）")
_SENTENCE_MARKS = ".,;:!?…。，；：！？।؟"
# A dash before a digit may be a minus sign, so it stays.
_OPENING = re.compile(r"\*\*|[¿¡]|(?:#{1,6}|[>*•]) |- (?![\d.$])")
_MOST_LAYERS = 12
# Scripts that are written without spaces count by the character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(
    rf"[{_UNSPACED}]|(?:(?<!\w)-)?\d+(?:[.,]\d+)*(?!\w)|[[\w'’]--[_{_UNSPACED}]]+[+#]*", regex.V1
)
_ARTICLES = ("a", "an", "the")


def fold(text: str) -> str:
    """Without letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def peelings(text: str) -> Iterator[str]:
    """The text, then the text with one more layer of punctuation or Markdown off each time.

    Marks that can carry meaning stay: those of `C++`, `-5`, `.5`, `A*` and `f(x)`.
    """
    text = text.strip()
    for _ in range(_MOST_LAYERS):
        yield text
        inner = _peel(text).strip()
        if not inner or inner == text:
            return
        text = inner


def unwrap(text: str) -> str:
    *_, core = peelings(text)
    return core


def normalise(text: str) -> str:
    """What `exact` compares."""
    return fold(unwrap(text))


def words(text: str) -> list[str]:
    """What `token_f1` compares. Articles are left out, as in SQuAD, unless nothing else is."""
    found = [re.sub("[,'’]", "", word) for word in _WORD.findall(fold(text))]
    return [word for word in found if word and word not in _ARTICLES] or text.casefold().split()


def _peel(text: str) -> str:
    if text.endswith(tuple(_SENTENCE_MARKS)):
        return text[:-1]
    if text[:1] + text[-1:] in _PAIRS:
        return text[1:-1]
    if opening := _OPENING.match(text):
        return text[opening.end() :]
    return text.removesuffix("**")
