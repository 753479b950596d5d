"""Judges a column by a sample of its values, so that large datasets cost no more than small."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

_SAMPLE = 500


def sample(items: Sequence[T]) -> Sequence[T]:
    """Up to 500 items, evenly spaced, since files are often sorted."""
    return items[:: len(items) // _SAMPLE + 1]


def mostly(items: Sequence[T], holds: Callable[[T], object]) -> bool:
    """Whether it holds for at least half of the sample."""
    some = sample(items)
    return 2 * sum(bool(holds(item)) for item in some) >= max(1, len(some))
