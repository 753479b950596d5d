"""How a task of version 1 spells a row's label. Stored prompts depend on it: never change it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from casebook.prompting.labels import index_by, spaced
from casebook.prompting.text import fold

_PAIRS = ("**", "__", "``", '""', "''", "“”", "‘’", "„“", "«»", "「」", "()", "[]", "<>", "（）")
_OPENING = re.compile(r"\*\*|[¿¡]|(?:#{1,6}|[>*•]) |- (?![\d.$])")
_LAYERS = 12


def label_of(labels: Sequence[str], answer: str) -> str | None:
    *indexes, bare = _indexes(tuple(labels))
    inner = answer.strip()
    for _ in range(_LAYERS):
        layer = inner
        for index, key in zip(indexes, (layer, fold(layer), spaced(layer)), strict=True):
            if label := index.get(key):
                return label
        inner = _peel(layer).strip() or layer
    return bare.get(spaced(layer))


@lru_cache(maxsize=128)
def _indexes(labels: tuple[str, ...]) -> list[dict[str, str | None]]:
    keys = (str.strip, fold, spaced, lambda label: spaced(label).rstrip(".?!"))
    return [index_by(labels, key) for key in keys]


def _peel(text: str) -> str:
    if text.endswith(tuple(".,;:!?…。，；：！？।؟")):
        return text[:-1]
    if text[:1] + text[-1:] in _PAIRS:
        return text[1:-1]
    if opening := _OPENING.match(text):
        return text[opening.end() :]
    return text.removesuffix("**")
