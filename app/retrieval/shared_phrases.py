"""Finds the phrases that many of a pool's rows share, and that say nothing of their answers."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from casebook.retrieval.shared_text import PHRASE_TOKENS, phrases, without

_FEWEST_ROWS = 5
_SHARE = 0.5
_SHARE_WITH_LABELS = 0.1
"""Lower, since labels show whether a phrase is worth keeping, and free answers seldom do."""
_AS_COMMON = 0.9
_TELLING = 1.5
"""A phrase tells the label if its rows agree this much more with each other than with the rest."""


def shared_phrases(
    inputs: Sequence[Sequence[str]], answers: Sequence[str], has_labels: bool
) -> list[int]:
    """The hashes of the shared phrases, ascending. Each of the `inputs` is one row's texts."""
    if len(inputs) < _FEWEST_ROWS:
        return []
    by_text = [[phrases(text) for text in texts] for texts in inputs]
    by_row = [np.unique(np.concatenate(each)) for each in by_text]
    hashes, counts = np.unique(np.concatenate(by_row), return_counts=True)
    share = _SHARE_WITH_LABELS if has_labels else _SHARE
    is_common = (counts >= _FEWEST_ROWS) & (counts > share * len(inputs))
    for own in filter(len, chain.from_iterable(by_text)):
        # A template's end with a common first word after it is rarer than the template.
        at = np.searchsorted(hashes, own)
        overlapping = sliding_window_view(
            np.pad(counts[at], PHRASE_TOKENS - 1), 2 * PHRASE_TOKENS - 1
        )
        is_common[at[counts[at] < _AS_COMMON * overlapping.max(axis=1)]] = False
    hashes, counts = hashes[is_common], counts[is_common]

    _, answer_of, totals = np.unique(answers, return_inverse=True, return_counts=True)
    # For each phrase and answer: the rows that have both.
    both = np.zeros((len(hashes), len(totals)), np.int32)
    for own, answer in zip(by_row, answer_of, strict=True):
        both[np.isin(hashes, own, assume_unique=True), answer] += 1
    others = len(inputs) - counts
    agree_within = (both * (both - 1)).sum(axis=1) / (counts * (counts - 1))
    agree_across = (both * (totals - both)).sum(axis=1) / (counts * np.maximum(others, 1))
    is_telling = has_labels & (others >= _FEWEST_ROWS) & (agree_within > _TELLING * agree_across)
    shared = hashes[~is_telling]
    # Jobs that leave out nothing share their embeddings.
    has_effect = any(without(shared, text) != text for texts in inputs for text in texts)
    return list(shared.tolist()) if has_effect else []
