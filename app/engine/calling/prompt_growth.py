"""Notices a server that silently cuts prompts: its token counts stop growing with them."""

from collections.abc import Hashable, Sequence
from math import dist, sqrt
from statistics import fmean, linear_regression, pstdev

_SAMPLES = (6, 12, 24, 48)
"""How many of the longest prompts are looked at. Only those may be past the context."""
_LEAST_CONTEXT = 200
_LEAST_SPREAD = 10
_FLAT = 0.4
"""The share of the usual growth under which the counts have stopped growing."""
_STANDARD_ERRORS = 3


class PromptGrowth:
    """Compares the server's token counts with the lengths of the prompts.

    Takes one prompt of each set of examples, since those of one set are alike in any case.
    """

    def __init__(self) -> None:
        self._longest: dict[Hashable, tuple[int, int]] = {}

    def has_stopped(self, examples: Hashable, estimated: int, counted: int) -> bool:
        """Adds a prompt's estimated and counted tokens, and says if the counts stopped growing."""
        if examples in self._longest or counted < _LEAST_CONTEXT:
            return False
        self._longest[examples] = estimated, counted
        if len(self._longest) > _SAMPLES[-1]:
            del self._longest[min(self._longest, key=self._longest.__getitem__)]
        # Most prompts are too short to change anything.
        if examples not in self._longest:
            return False
        points = sorted(self._longest.values(), reverse=True)
        return any(_is_flat(points[:size]) for size in _SAMPLES if size <= len(points))


def _is_flat(points: Sequence[tuple[int, int]]) -> bool:
    """Whether the slope is low beyond doubt. Some texts simply take fewer tokens than others."""
    estimated, counted = zip(*points, strict=True)
    if (spread := pstdev(estimated)) < _LEAST_SPREAD:
        return False
    slope, intercept = linear_regression(estimated, counted)
    misfit = dist(counted, [intercept + slope * size for size in estimated])
    error = misfit / (spread * sqrt(len(points) * (len(points) - 2)))
    usual = min(1, fmean(counted) / fmean(estimated))
    # With few points the error itself is uncertain.
    doubt = _STANDARD_ERRORS * error * (len(points) - 2) / (len(points) - 4)
    return bool(slope + doubt < _FLAT * usual)
