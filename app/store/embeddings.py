"""A dataset's embeddings, kept block by block so that no row is embedded twice."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, func, select

from app.rows import BLOCK_ROWS
from app.store.caches import Cache
from app.store.database import Database
from app.store.tables import embedding_blocks as blocks
from casebook.schemas.values import Vectors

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


def _of(embedding: Embedding) -> ColumnElement[bool]:
    return (blocks.c.dataset_id == embedding.dataset_id) & (blocks.c.recipe == embedding.recipe)


def has_block(db: Database, embedding: Embedding, block: int) -> bool:
    query = select(blocks.c.block).where(_of(embedding), blocks.c.block == block)
    with db.reading() as connection:
        return connection.scalar(query) is not None


def first_block(db: Database, embedding: Embedding) -> Vectors:
    query = select(blocks.c.vectors, blocks.c.dimensions).where(_of(embedding), blocks.c.block == 0)
    with db.reading() as connection:
        data, dimensions = connection.execute(query).one()
    return np.frombuffer(data, "<f4").reshape(-1, dimensions)


def add_block(db: Database, embedding: Embedding, block: int, vectors: Vectors) -> None:
    statement = db.upsert(blocks).values(
        dataset_id=embedding.dataset_id,
        recipe=embedding.recipe,
        block=block,
        dimensions=vectors.shape[1],
        vectors=vectors.astype("<f4").tobytes(),
    )
    with db.writing() as connection:
        # Another job on the same dataset may have got there first.
        connection.execute(statement.on_conflict_do_nothing())


def all_vectors(db: Database, embedding: Embedding) -> Vectors:
    """Reads the vectors by row number, with zeros for a skipped row. All blocks must be stored."""
    return _vectors.get(db, embedding.dataset_id, lambda: _read(db, embedding), embedding.recipe)


def _read(db: Database, embedding: Embedding) -> Vectors:
    """Reads the vectors a block at a time. In one query, they would be held four times."""
    sizes = select(blocks.c.dimensions, func.length(blocks.c.vectors)).where(_of(embedding))
    query = select(blocks.c.vectors).where(_of(embedding))
    with db.reading() as connection:
        stored = connection.execute(sizes).all()
    dimensions = stored[0].dimensions
    row_count = sum(size for _, size in stored) // (4 * dimensions) + len(embedding.skipped)
    vectors, rows = np.zeros((row_count, dimensions), np.float32), embedding.rows(row_count)
    for block, start in enumerate(range(0, len(rows), BLOCK_ROWS)):
        with db.reading() as connection:
            data = connection.execute(query.where(blocks.c.block == block)).scalar_one()
        vectors[rows[start : start + BLOCK_ROWS]] = np.frombuffer(data, "<f4").reshape(
            -1, dimensions
        )
    return vectors
