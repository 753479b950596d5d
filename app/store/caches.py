"""What a process keeps in memory of the datasets and jobs that it has read."""

import ctypes
import gc
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache, cached
from sqlalchemy import select, union_all

from app.store.database import Database
from app.store.tables import datasets, jobs
from casebook.schemas import limits

T = TypeVar("T")

_WORTH_COLLECTING = 8 * limits.MB
_caches: list["Cache[Any]"] = []


class Cache(Generic[T]):
    """The most recently used values, up to a size. One thread loads each, and others wait."""

    def __init__(self, megabytes: int, size_of: Callable[[T], int]) -> None:
        # No entry counts as nothing, so that their number is bounded too.
        self._held: LRUCache[Any, T] = LRUCache(
            megabytes * limits.MB, lambda each: size_of(each) + 64_000
        )
        self._changing = threading.Condition()
        self._get = cached(self._held, lambda key, _: key, condition=self._changing)(
            lambda _, load: load()
        )
        _caches.append(self)

    def get(self, db: Database, owner: str, load: Callable[[], T], part: Hashable = None) -> T:
        """Gives the cached value, or loads it.

        `owner` is the id of the dataset or the job that the value goes with.
        """
        value: T = self._get((db, owner, part), load)
        return value

    def owners(self, db: Database) -> set[str]:
        with self._changing:
            return {owner for its_db, owner, _ in self._held if its_db is db}

    def forget(self, owners: set[str]) -> float:
        """Drops these owners' values, and gives the bytes that they held."""
        with self._changing:
            before = self._held.currsize
            for key in [key for key in self._held if key[1] in owners]:
                del self._held[key]
            return before - self._held.currsize


def forget_deleted(db: Database) -> None:
    """Drops what is cached of deleted datasets and jobs.

    Every process calls it now and then, since any other may have taken the request.
    """
    if not (held := {owner for cache in _caches for owner in cache.owners(db)}):
        return
    stored = union_all(*(select(t.c.id).where(t.c.id.in_(held)) for t in (datasets, jobs)))
    with db.reading() as connection:
        deleted = held - set(connection.scalars(stored))
    if sum(cache.forget(deleted) for cache in _caches) > _WORTH_COLLECTING:
        gc.collect()
        # glibc keeps what is freed for itself, unless it is asked.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
