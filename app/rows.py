"""Rows held as their JSON, and parsed when read. As objects, they can take 25 times as much."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise, zip_longest
from typing import Any, Generic, Self, TypeVar, overload

from pydantic_core import from_json, to_json

from casebook.schemas.values import Row

T = TypeVar("T")

BLOCK_ROWS = 256
"""Part of the stored format, for rows and their embeddings alike."""


class _OnDemand(Sequence[Row]):
    def _row(self, number: int) -> Row:
        raise NotImplementedError

    @overload
    def __getitem__(self, at: int) -> Row: ...
    @overload
    def __getitem__(self, at: slice) -> list[Row]: ...
    def __getitem__(self, at: Any) -> Any:
        numbers = range(len(self))[at]
        return self._row(numbers) if isinstance(numbers, int) else list(map(self._row, numbers))

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, range(len(self)))


@dataclass(frozen=True)
class Mapped(_OnDemand, Generic[T]):
    """A row for each of the `items`, made when it is read."""

    to_row: Callable[[T], Row]
    items: Sequence[T]

    def __len__(self) -> int:
        return len(self.items)

    def _row(self, number: int) -> Row:
        return self.to_row(self.items[number])


@dataclass(eq=False, repr=False)
class Packed(_OnDemand):
    blocks: list[bytes] = field(default_factory=list)
    """Each is a JSON list, as it is stored."""
    fields: dict[str, None] = field(default_factory=dict)
    _starts: "list[array[int]]" = field(default_factory=list)
    """Where each row of a block starts, and where one more would."""
    _count: int = 0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Self:
        packed = cls()
        written = map(packed._written, rows)
        while block := list(islice(written, BLOCK_ROWS)):
            packed.blocks.append(b"[%b]" % b",".join(block))
            packed._starts.append(
                array("I", accumulate((len(row) + 1 for row in block), initial=1))
            )
            packed._count += len(block)
        return packed

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.blocks))

    def larger_than(self, size: int) -> Iterator[int]:
        """The numbers of the rows whose JSON has more than `size` bytes."""
        sizes = (end - start - 1 for starts in self._starts for start, end in pairwise(starts))
        return (number for number, its in enumerate(sizes) if its > size)

    def __len__(self) -> int:
        return self._count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Packed) and all(a == b for a, b in zip_longest(self, other))

    def _written(self, row: Row) -> bytes:
        self.fields.update(dict.fromkeys(row))
        return to_json(row)

    def _row(self, number: int) -> Row:
        block, at = divmod(number, BLOCK_ROWS)
        starts = self._starts[block]
        row: Row = from_json(
            self.blocks[block][starts[at] : starts[at + 1] - 1], cache_strings="keys"
        )
        return row
