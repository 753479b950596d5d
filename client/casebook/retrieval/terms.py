"""A text's terms, in any script. Stored rankers depend on these, so they must never change."""

import unicodedata
from itertools import pairwise
from zlib import crc32

import numpy as np
import regex
from numpy.typing import NDArray

Terms = NDArray[np.uint32]
"""Each term as a hash, so that no vocabulary of users' words is kept."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A word, or else any one mark: scripts without spaces go by the character, and so do emoji.
TOKEN = regex.compile(rf"[\w--[_{_UNSPACED}]]+|[^\s_]", regex.V1)
_STEM = 4
OPENING_TOKENS = 256
"""How many are read of an answer, and of an input by a ranker of version 1."""


def terms(text: str, most_tokens: int = OPENING_TOKENS) -> Terms:
    """Its tokens, their first letters as a crude stem, and each pair of neighbouring tokens."""
    opening = unicodedata.normalize("NFKC", text[: 16 * most_tokens]).casefold()
    tokens = TOKEN.findall(opening)[:most_tokens]
    stems = [f"{token[:_STEM]}\t" for token in tokens if len(token) >= _STEM]
    pairs = [f"{first} {second}" for first, second in pairwise(["", *tokens])]
    found = [crc32(term.encode(errors="replace")) for term in (*tokens, *stems, *pairs)]
    return np.array(found, dtype=np.uint32)
