"""Embeddings, which a tenant's datasets find by a digest of their text, so none is made twice.

A dataset keeps its own copy of its vectors, in blocks. So a pool loads in a few long reads, a
vector goes with the last dataset that holds it, and a deletion takes nothing from another dataset.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Table, func, select
from sqlalchemy.exc import IntegrityError

from app.rows import BLOCK_ROWS
from app.store.caches import Cache
from app.store.database import Database
from app.store.datasets import deleted
from app.store.tables import datasets
from app.store.tables import embedding_blocks as blocks
from app.store.tables import embedding_digests as digest_blocks
from casebook.schemas.values import Vectors

DIGEST_BYTES = 16
_BLOCKS_AT_ONCE = 4096
"""Of digests, which take 16 MB."""

_vectors: Cache[Vectors] = Cache(1024, lambda vectors: vectors.nbytes)


@dataclass(frozen=True)
class Embedding:
    """Names the vectors of one dataset's input fields under one model."""

    dataset_id: str
    recipe: str
    skipped: Sequence[int] = ()
    """The rows that are not embedded, ascending. The blocks hold the others, with no gaps."""

    @classmethod
    def of(
        cls, dataset_id: str, model: str, fields: Sequence[str], skipped: Sequence[int] = ()
    ) -> "Embedding":
        named = json.dumps([model, *fields, *skipped])
        return cls(dataset_id, hashlib.sha256(named.encode()).hexdigest(), skipped)

    def rows(self, row_count: int) -> NDArray[np.intp]:
        """Those that are embedded."""
        return np.delete(np.arange(row_count), np.array(self.skipped, np.intp))


def _of(embedding: Embedding, table: Table = blocks) -> ColumnElement[bool]:
    return (table.c.dataset_id == embedding.dataset_id) & (table.c.recipe == embedding.recipe)


def _key(embedding: Embedding, block: int) -> dict[str, str | int]:
    return {"dataset_id": embedding.dataset_id, "recipe": embedding.recipe, "block": block}


def has_block(db: Database, embedding: Embedding, block: int) -> bool:
    query = select(blocks.c.block).where(_of(embedding), blocks.c.block == block)
    with db.reading() as connection:
        return connection.scalar(query) is not None


def stored_blocks(db: Database, embedding: Embedding) -> set[int]:
    with db.reading() as connection:
        return set(connection.scalars(select(blocks.c.block).where(_of(embedding))))


def blocks_without_digests(db: Database, embedding: Embedding) -> list[int]:
    """Those that an earlier release stored."""
    digested = select(digest_blocks.c.block).where(_of(embedding, digest_blocks))
    query = select(blocks.c.block).where(_of(embedding), blocks.c.block.not_in(digested))
    with db.reading() as connection:
        return list(connection.scalars(query))


def read_block(db: Database, embedding: Embedding, block: int) -> Vectors | None:
    query = select(blocks.c.vectors, blocks.c.dimensions).filter_by(**_key(embedding, block))
    with db.reading() as connection:
        stored = connection.execute(query).first()
    return np.frombuffer(stored.vectors, "<f4").reshape(-1, stored.dimensions) if stored else None


def add_block(
    db: Database, embedding: Embedding, block: int, vectors: Vectors, digests: Sequence[bytes]
) -> None:
    stored = {"dimensions": vectors.shape[1], "vectors": vectors.astype("<f4").tobytes()}
    _add(db, embedding, block, {blocks: stored, digest_blocks: {"digests": b"".join(digests)}})


def add_digests(db: Database, embedding: Embedding, block: int, digests: Sequence[bytes]) -> None:
    _add(db, embedding, block, {digest_blocks: {"digests": b"".join(digests)}})


def _add(
    db: Database, embedding: Embedding, block: int, values: Mapping[Table, Mapping[str, object]]
) -> None:
    try:
        with db.writing() as connection:
            for table, own in values.items():
                statement = db.upsert(table).values(**_key(embedding, block), **own)
                # Another job on the same dataset may have got there first.
                connection.execute(statement.on_conflict_do_nothing())
    except IntegrityError as error:
        raise deleted(embedding.dataset_id) from error


def find(db: Database, tenant: str, digests: Iterable[bytes]) -> dict[bytes, Vectors]:
    """The vectors that any of the tenant's datasets holds under these digests."""
    missing, found = set(digests), dict[bytes, Vectors]()
    for embedding, block, held in _digests_of(db, tenant):
        if missing.isdisjoint(held):
            continue
        # None if its dataset was deleted a moment ago.
        if (vectors := read_block(db, embedding, block)) is not None:
            found |= {each: vectors[at].copy() for at, each in enumerate(held) if each in missing}
            missing.difference_update(held)
        if not missing:
            break
    return found


def _digests_of(db: Database, tenant: str) -> Iterator[tuple[Embedding, int, list[bytes]]]:
    """Each stored block with its digests, the newest dataset's first."""
    query = (
        select(digest_blocks)
        .join(datasets)
        .where(datasets.c.tenant == tenant)
        .order_by(*(column.desc() for column in digest_blocks.primary_key))
        .limit(_BLOCKS_AT_ONCE)
    )
    for start in count(0, _BLOCKS_AT_ONCE):
        with db.reading() as connection:
            page = connection.execute(query.offset(start)).all()
        for dataset_id, recipe, block, digests in page:
            held = np.frombuffer(digests, f"V{DIGEST_BYTES}").tolist()
            yield Embedding(dataset_id, recipe), block, held
        if len(page) < _BLOCKS_AT_ONCE:
            return


def all_vectors(db: Database, embedding: Embedding) -> Vectors:
    """Reads the vectors by row number, with zeros for a skipped row. All blocks must be stored."""
    return _vectors.get(db, embedding.dataset_id, lambda: _read(db, embedding), embedding.recipe)


def _read(db: Database, embedding: Embedding) -> Vectors:
    """Reads the vectors a block at a time. In one query, they would be held four times."""
    sizes = select(blocks.c.dimensions, func.length(blocks.c.vectors)).where(_of(embedding))
    with db.reading() as connection:
        stored = connection.execute(sizes).all()
    if not stored:
        raise deleted(embedding.dataset_id)
    dimensions = stored[0].dimensions
    row_count = sum(size for _, size in stored) // (4 * dimensions) + len(embedding.skipped)
    vectors, rows = np.zeros((row_count, dimensions), np.float32), embedding.rows(row_count)
    for block, start in enumerate(range(0, len(rows), BLOCK_ROWS)):
        if (its_vectors := read_block(db, embedding, block)) is None:
            raise deleted(embedding.dataset_id)
        vectors[rows[start : start + BLOCK_ROWS]] = its_vectors
    return vectors
