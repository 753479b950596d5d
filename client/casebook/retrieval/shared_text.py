"""Takes out of a text the phrases that many rows share, such as a template or a signature.

Stored jobs hold the hashes of such phrases, so the hashes must never change.
"""

from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from casebook.retrieval.terms import TOKEN

Phrases = NDArray[np.uint32]

PHRASE_TOKENS = 8
_FEWEST_CHARACTERS = 40
"""A shorter run of shared phrases drowns nothing, and may be half of a sentence."""
_PLACE_VALUES = np.cumprod(np.full(PHRASE_TOKENS, 0x9E3779B1, np.uint32), dtype=np.uint32)


def phrases(text: str) -> Phrases:
    """A hash of the phrase that starts at each token."""
    tokens = [crc32(token.encode(errors="replace")) for token in TOKEN.findall(text)]
    if len(tokens) < PHRASE_TOKENS:
        return np.empty(0, np.uint32)
    return np.convolve(np.array(tokens, np.uint32), _PLACE_VALUES, "valid")


def without(shared: Phrases, text: str) -> str:
    """The text without its runs of the `shared` phrases, which ascend."""
    if not len(shared) or len(text) < _FEWEST_CHARACTERS:
        return text
    own = phrases(text)
    is_shared = shared.take(np.searchsorted(shared, own), mode="clip") == own
    if not is_shared.any():
        return text
    is_covered = np.convolve(is_shared, np.ones(PHRASE_TOKENS, bool))
    runs = np.flatnonzero(np.diff(is_covered, prepend=False, append=False)).reshape(-1, 2)
    spans, kept, at = [token.span() for token in TOKEN.finditer(text)], [], 0
    for first, after in runs.tolist():
        start, end = spans[first][0], spans[after - 1][1]
        if end - start >= _FEWEST_CHARACTERS:
            kept.append(text[at:start])
            at = end
    return " ".join(filter(None, map(str.strip, [*kept, text[at:]])))
