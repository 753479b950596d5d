"""Finds the texts that are copies of one another, but for a few words."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, pairwise
from math import isqrt
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from app.datasets.checks.disjoint_sets import DisjointSets
from casebook.prompting.text import fold

Words = Sequence[int]
"""A hash of each."""

_PUNCTUATION = str.maketrans(dict.fromkeys('.,:;!?"()[]“”…。、，：！？', " "))
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
"""Thai, Lao, Japanese and Chinese, where each character counts as a word."""
_COURTESIES = frozenset(
    {b"fw", b"fwd", b"re", b"hi", b"hello", b"hey", b"please", b"thanks", b"cheers", b"regards"}
)
_PHRASE = 4
"""In words."""
_MOST_COPIES = 12
"""Or the square root of the number of texts. A phrase that more of them have is a template's."""
_SAMPLE = 5000
_LONGEST_AFFIX, _AFFIX_SHARE, _FEWEST_AFFIXED = 6, 0.01, 5
_SKETCH, _NEIGHBOURS = 8, 12
_MASK_BITS, _SHARED_WORDS = 512, 0.8
_FEWEST_WORDS, _FEWEST_EQUAL_WORDS = 6, 3
_CONTAINED_SHARE = 2 / 3
_SIMILARITY = 0.7
_SIMILARITY_IF_ANSWERS_DIFFER, _SMALL_EDIT = 0.8, 4


def near_copies(texts: Iterable[str], answers: Sequence[int]) -> list[int]:
    """For each text, a number that it shares with its near copies alone. `answers` are hashes."""
    numbers: dict[bytes, int] = {}
    number_of = [numbers.setdefault(_packed_words(text), len(numbers)) for text in texts]
    answer_of = list(dict(zip(number_of, answers, strict=True)).values())
    distinct = [memoryview(each).cast("I") for each in numbers]
    most = max(_MOST_COPIES, isqrt(len(distinct)))
    shared = _shared_phrases(distinct, most)
    own = [_without(shared, words) for words in distinct]

    sets = DisjointSets(len(distinct))
    # Without a limit, a chain of small differences could join texts that have nothing in common.
    for one, other in _affixed(numbers):
        sets.join(one, other, most)
    first: dict[tuple[bytes, int], int] = {}
    for number, words in enumerate(own if shared else ()):
        if len(words) >= _FEWEST_EQUAL_WORDS:
            key = (array("I", words).tobytes(), answer_of[number])
            sets.join(first.setdefault(key, number), number, most)
    for one, other in _candidates(own, np.array(answer_of)):
        is_answered_alike = answer_of[one] == answer_of[other]
        if sets.can_join(one, other, most) and _is_copy(own[one], own[other], is_answered_alike):
            sets.join(one, other)
    return list(map(sets.find, number_of))


def _packed_words(text: str) -> bytes:
    spaced = text.lower() if text.isascii() else _UNSPACED.sub(r" \g<0> ", fold(text))
    words = spaced.translate(_PUNCTUATION).encode().split() or [text.encode()]
    if not _COURTESIES.isdisjoint(words):
        words = [word for word in words if word not in _COURTESIES] or words
    return array("I", map(crc32, words)).tobytes()


def _phrases(words: Words) -> list[int]:
    """A hash of each. That of a tuple of integers is the same in every process."""
    listed = list(words)
    return list(map(hash, zip(*(listed[start:] for start in range(_PHRASE)), strict=False)))


def _shared_phrases(texts: Sequence[Words], most: int) -> set[int]:
    """Those of a template, a signature or a passage that many texts have."""
    step = len(texts) // _SAMPLE + 1
    # Chosen by content, since a file may repeat its templates in turn.
    sample = (words for words in texts if sum(words[:: len(words) // 16 + 1]) % step == 0)
    found = array("q")
    for words in sample:
        found.extend(set(_phrases(words)))
    phrases, counts = np.unique(found, return_counts=True)
    limit = min(most, max(len(texts) // 2, _FEWEST_AFFIXED))
    return set(phrases[counts * step > limit].tolist())


def _without(shared: set[int], words: Words) -> Words:
    if not shared or shared.isdisjoint(phrases := _phrases(words)):
        return words
    kept = [True] * len(words)
    for start in compress(range(len(words)), map(shared.__contains__, phrases)):
        kept[start : start + _PHRASE] = [False] * _PHRASE
    return array("I", compress(words, kept))


def _affixed(numbers: dict[bytes, int]) -> Iterator[tuple[int, int]]:
    """Texts that differ by an opening or an ending which sets many other texts apart too."""
    width, found = array("I").itemsize, defaultdict(list)
    for text, number in numbers.items():
        longest = min(_LONGEST_AFFIX, len(text) // width - _FEWEST_EQUAL_WORDS)
        for size in range(width, width * longest + 1, width):
            if (rest := numbers.get(text[size:])) is not None:
                found[text[:size], b""].append((rest, number))
            if (rest := numbers.get(text[:-size])) is not None:
                found[b"", text[-size:]].append((rest, number))
    for matches in found.values():
        if len(matches) >= max(_FEWEST_AFFIXED, _AFFIX_SHARE * len(numbers)):
            yield from matches


def _candidates(texts: Sequence[Words], answers: NDArray[np.int64]) -> list[tuple[int, int]]:
    """The texts worth comparing, the likeliest first: those that share their lowest phrases."""
    sketches = np.zeros((len(texts), _SKETCH), np.int64)
    for number, words in enumerate(texts):
        lowest = sorted(set(_phrases(words)))[:_SKETCH]
        sketches[number, : len(lowest)] = lowest
    sizes, (owners, places) = np.count_nonzero(sketches, axis=1), np.nonzero(sketches)
    phrases = sketches[owners, places]
    # Among the texts with one phrase, copies come together, so each is tried with a few others.
    order = np.lexsort((sketches[owners, 1], sketches[owners, 0], phrases))
    owners, phrases = owners[order], phrases[order]
    masks = np.frombuffer(b"".join(map(_mask, texts)), np.uint64).reshape(-1, _MASK_BITS // 64)
    counts, overlaps = np.bitwise_count(masks).sum(axis=1), dict[tuple[int, int], float]()
    for distance in range(1, _NEIGHBOURS + 1):
        at = np.flatnonzero(phrases[distance:] == phrases[:-distance])
        ones, others = owners[at], owners[at + distance]
        common = np.bitwise_count(masks[ones] & masks[others]).sum(axis=1)
        fewer, more = np.sort([counts[ones], counts[others]], axis=0)
        least = np.where(answers[ones] == answers[others], _CONTAINED_SHARE - 0.1, _SHARED_WORDS)
        likely = (common >= _SHARED_WORDS * fewer) & (common >= least * more)
        ones, others, overlap = ones[likely], others[likely], (common / more)[likely]
        # A long text sets most bits of its mask, but shares few phrases by chance.
        ours, theirs = sketches[ones], sketches[others]
        shared = ((ours[:, :, None] == theirs[:, None]).any(axis=2) & (ours != 0)).sum(axis=1)
        likely = 4 * shared >= sizes[ones]
        matches = zip(ones[likely].tolist(), others[likely].tolist(), strict=True)
        overlaps.update(zip(matches, overlap[likely].tolist(), strict=True))
    return sorted(overlaps, key=overlaps.__getitem__, reverse=True)


def _mask(words: Words) -> bytes:
    """A bit for each word, so that two texts' shared words can be counted in one step."""
    return sum(1 << bit for bit in {word % _MASK_BITS for word in words}).to_bytes(_MASK_BITS // 8)


def _is_copy(one: Words, other: Words, is_answered_alike: bool) -> bool:
    shorter, longer = sorted((one, other), key=len)
    if len(shorter) < max(_FEWEST_WORDS, _CONTAINED_SHARE * len(longer)):
        return False
    # The ends count, so that a changed last word weighs as much as any other.
    ours, theirs = (set(pairwise([0, *words, 0])) for words in (one, other))
    similarity = len(ours & theirs) / len(ours | theirs)
    if is_answered_alike:
        is_contained = array("I", shorter).tobytes() in array("I", longer).tobytes()
        return is_contained or similarity >= _SIMILARITY
    # Two questions on one long passage are similar too, but one does not answer the other.
    edit = min(len(ours - theirs), len(theirs - ours))
    return similarity >= _SIMILARITY_IF_ANSWERS_DIFFER and edit <= _SMALL_EDIT
