"""Finds the texts that are copies of one another, but for small edits or added text."""

import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import isqrt
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from app.datasets.checks.disjoint_sets import DisjointSets
from casebook.prompting.text import fold

Words = memoryview
"""A hash of each."""

_ASCII_PUNCTUATION = bytes.maketrans(b'.,:;!?"()[]', b" " * 11)
_OTHER_PUNCTUATION = re.compile("[“”…。、，：！？]")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
"""Thai, Lao, Japanese and Chinese, where each character counts as a word."""
_COURTESIES = frozenset(
    {b"fw", b"fwd", b"re", b"hi", b"hello", b"hey", b"please", b"thanks", b"cheers", b"regards"}
)
_PHRASE = 4
"""In words."""
_MOST_COPIES = 12
"""Or the square root of the number of texts. A phrase that more of them have is a template's."""
_SAMPLE, _BATCH_WORDS = 5000, 50_000
_HASH_FACTOR = 0x2545F4914F6CDD1D
_LONGEST_AFFIX, _AFFIX_SHARE, _FEWEST_AFFIXED = 6, 0.01, 5
_SKETCH, _NEIGHBOURS = 8, 12
_MASK_BITS, _SHARED_WORDS = 512, 0.8
_FEWEST_WORDS, _FEWEST_EQUAL_WORDS = 6, 3
_MOST_STARTS = 64
"""The places in one text at which others are looked for, so that a repetitive one is quick."""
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
    own: Sequence[Words] = list(_without(shared, distinct)) if shared.size else distinct

    sets = DisjointSets(len(distinct))
    # Without a limit, a chain of small differences could join texts that have nothing in common.
    for one, other in _affixed(numbers):
        sets.join(one, other, most)
    first: dict[tuple[bytes, int], int] = {}
    for number, words in enumerate(own if shared.size else ()):
        if len(words) >= _FEWEST_EQUAL_WORDS:
            key = (bytes(words), answer_of[number])
            sets.join(first.setdefault(key, number), number, most)
    for one, other in _contained(distinct, own, answer_of):
        sets.join(one, other, most)
    for one, other in _candidates(own, np.array(answer_of)):
        is_answered_alike = answer_of[one] == answer_of[other]
        if sets.can_join(one, other, most) and _is_copy(own[one], own[other], is_answered_alike):
            sets.join(one, other)
    return list(map(sets.find, number_of))


def _packed_words(text: str) -> bytes:
    if text.isascii():
        spaced = text.lower()
    else:
        spaced = _OTHER_PUNCTUATION.sub(" ", _UNSPACED.sub(r" \g<0> ", fold(text)))
    words = spaced.encode().translate(_ASCII_PUNCTUATION).split() or [text.encode()]
    if not _COURTESIES.isdisjoint(words):
        words = [word for word in words if word not in _COURTESIES] or words
    return array("I", map(crc32, words)).tobytes()


class _Batch(NamedTuple):
    """Several texts, end to end. Each array has an item for each word."""

    numbers: range
    words: NDArray[np.uint32]
    owners: NDArray[np.int64]
    """The word's text, counted from the batch's first."""
    places: NDArray[np.int64]
    """Within that text."""
    phrases: NDArray[np.int64]
    """A hash of the phrase that the word starts, or 0 if the text ends too soon."""


def _batches(texts: Sequence[Words]) -> Iterator[_Batch]:
    size = max(1, _BATCH_WORDS * len(texts) // (sum(map(len, texts)) + 1))
    for start in range(0, len(texts), size):
        batch = texts[start : start + size]
        lengths = np.array(list(map(len, batch)))
        words = np.frombuffer(b"".join(map(bytes, batch)), np.uint32)
        owners = np.repeat(np.arange(len(batch)), lengths)
        places = np.arange(len(words)) - (lengths.cumsum() - lengths)[owners]
        phrases = np.zeros(len(words), np.int64)
        for offset in range(_PHRASE):
            phrases = (phrases + np.roll(words, -offset)) * _HASH_FACTOR
        phrases[places + _PHRASE > lengths[owners]] = 0
        yield _Batch(range(start, start + len(batch)), words, owners, places, phrases)


def _distinct_phrases(batch: _Batch) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each text's phrases, the lowest first, with their owners."""
    order = np.lexsort((batch.phrases, batch.owners))
    owners, phrases = batch.owners[order], batch.phrases[order]
    is_new = (np.diff(owners, prepend=-1) != 0) | (np.diff(phrases, prepend=0) != 0)
    kept = is_new & (phrases != 0)
    return owners[kept], phrases[kept]


def _are_in(phrases: NDArray[np.int64], ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    found: NDArray[np.int64] = ordered.take(ordered.searchsorted(phrases), mode="clip")
    return np.equal(found, phrases)


def _shared_phrases(texts: Sequence[Words], most: int) -> NDArray[np.int64]:
    """Finds the phrases of a template, a signature or a passage that many texts have, in order."""
    step = len(texts) // _SAMPLE + 1
    # Chosen by content, since a file may repeat its templates in turn.
    sample = [words for words in texts if sum(words[:: len(words) // 16 + 1]) % step == 0]
    found = array("q")
    for batch in _batches(sample):
        found.frombytes(_distinct_phrases(batch)[1].tobytes())
    phrases, counts = np.unique(found, return_counts=True)
    limit = min(most, max(len(texts) // 2, _FEWEST_AFFIXED))
    return phrases[counts * step > limit]


def _without(shared: NDArray[np.int64], texts: Sequence[Words]) -> Iterator[Words]:
    for batch in _batches(texts):
        kept, starts = (
            np.ones(len(batch.words), bool),
            np.flatnonzero(_are_in(batch.phrases, shared)),
        )
        for offset in range(_PHRASE):
            kept[starts + offset] = False
        words = memoryview(batch.words[kept].tobytes()).cast("I")
        ends = np.bincount(batch.owners[kept], minlength=len(batch.numbers)).cumsum().tolist()
        yield from (words[start:end] for start, end in pairwise([0, *ends]))


def _affixed(numbers: dict[bytes, int]) -> Iterator[tuple[int, int]]:
    """Finds texts that differ by an opening or an ending which sets many other texts apart too."""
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


def _contained(
    whole: Sequence[Words], own: Sequence[Words], answers: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Texts with one answer, where the own words of the first are a run in the second."""

    def key(number: int, words: Words) -> bytes:
        return answers[number].to_bytes(8, signed=True) + bytes(words)

    numbers = [number for number, words in enumerate(own) if len(words) >= _FEWEST_WORDS]
    # No run starts with another, so only the one that sorts just before a text can start it.
    runs: list[bytes] = []
    owners: list[int] = []
    for run, number in sorted((key(number, own[number]), number) for number in numbers):
        if runs and run.startswith(runs[-1]):
            yield owners[-1], number
        else:
            runs.append(run)
            owners.append(number)
    # A shared phrase may span the added text and the copy's first words, so the whole is tried too.
    searched = [(number, own[number]) for number in numbers]
    searched += [
        (number, whole[number]) for number in numbers if len(own[number]) < len(whole[number])
    ]
    openings = [own[number][:_PHRASE] for number in owners]
    for at, start in _occurrences(openings, [words for _, words in searched]):
        number, words = searched[at]
        rest = key(number, words[start:])
        before = bisect_right(runs, rest) - 1
        if owners[before] != number and rest.startswith(runs[before]):
            yield owners[before], number


def _occurrences(phrases: Sequence[Words], texts: Sequence[Words]) -> Iterator[tuple[int, int]]:
    """The number of a text, and the place in it, wherever one of the phrases starts."""
    if not phrases:
        return
    hashes = np.sort(np.concatenate([each.phrases[::_PHRASE] for each in _batches(phrases)]))
    for batch in _batches(texts):
        found = np.flatnonzero(_are_in(batch.phrases, hashes))
        found = found[_ranks(batch.owners[found]) < _MOST_STARTS]
        numbers = batch.owners[found] + batch.numbers.start
        yield from zip(numbers.tolist(), batch.places[found].tolist(), strict=True)


def _ranks(ordered: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each item, how many equal ones come before it."""
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)


def _candidates(texts: Sequence[Words], answers: NDArray[np.int64]) -> list[tuple[int, int]]:
    """The texts worth comparing, the likeliest first: those that share their lowest phrases."""
    sketches, masks = _summaries(texts)
    sizes, (owners, places) = np.count_nonzero(sketches, axis=1), np.nonzero(sketches)
    phrases = sketches[owners, places]
    # Among the texts with one phrase, copies come together, so each is tried with a few others.
    order = np.lexsort((sketches[owners, 1], sketches[owners, 0], phrases))
    owners, phrases = owners[order], phrases[order]
    counts, overlaps = np.bitwise_count(masks).sum(axis=1), dict[tuple[int, int], float]()
    for distance in range(1, _NEIGHBOURS + 1):
        at = np.flatnonzero(phrases[distance:] == phrases[:-distance])
        ones, others = owners[at], owners[at + distance]
        common = np.bitwise_count(masks[ones] & masks[others]).sum(axis=1)
        fewer, more = np.sort([counts[ones], counts[others]], axis=0)
        least = np.where(answers[ones] == answers[others], _SIMILARITY - 0.1, _SHARED_WORDS)
        likely = (common >= _SHARED_WORDS * fewer) & (common >= least * more)
        ones, others, overlap = ones[likely], others[likely], (common / more)[likely]
        # A long text sets most bits of its mask, but shares few phrases by chance.
        ours, theirs = sketches[ones], sketches[others]
        shared = ((ours[:, :, None] == theirs[:, None]).any(axis=2) & (ours != 0)).sum(axis=1)
        likely = 4 * shared >= sizes[ones]
        matches = zip(ones[likely].tolist(), others[likely].tolist(), strict=True)
        overlaps.update(zip(matches, overlap[likely].tolist(), strict=True))
    return sorted(overlaps, key=overlaps.__getitem__, reverse=True)


def _summaries(texts: Sequence[Words]) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    """Each text's lowest phrases, and a bit for each word, to count shared words in one step."""
    sketches = np.zeros((len(texts), _SKETCH), np.int64)
    masks = np.zeros((len(texts), _MASK_BITS // 64), np.uint64)
    for batch in _batches(texts):
        owners, phrases = _distinct_phrases(batch)
        ranks = _ranks(owners)
        lowest = ranks < _SKETCH
        sketches[batch.numbers.start + owners[lowest], ranks[lowest]] = phrases[lowest]
        bits = np.zeros((len(batch.numbers), _MASK_BITS), bool)
        bits[batch.owners, batch.words % _MASK_BITS] = True
        masks[batch.numbers] = np.packbits(bits, axis=1).view(np.uint64)
    return sketches, masks


def _is_copy(one: Words, other: Words, is_answered_alike: bool) -> bool:
    if min(len(one), len(other)) < _FEWEST_WORDS:
        return False
    # The ends count, so that a changed last word weighs as much as any other.
    ours, theirs = (set(pairwise([0, *words, 0])) for words in (one, other))
    similarity = len(ours & theirs) / len(ours | theirs)
    if is_answered_alike:
        return similarity >= _SIMILARITY
    # Two questions on one long passage are similar too, but one does not answer the other.
    edit = min(len(ours - theirs), len(theirs - ours))
    return similarity >= _SIMILARITY_IF_ANSWERS_DIFFER and edit <= _SMALL_EDIT
