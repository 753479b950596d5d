"""A dataset's embeddings, kept block by block so that no row is embedded twice."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import ColumnElement, select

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

    @classmethod
    def of(cls, dataset_id: str, model: str, fields: Sequence[str]) -> "Embedding":
        return cls(dataset_id, hashlib.sha256(json.dumps([model, *fields]).encode()).hexdigest())


def _of(embedding: Embedding) -> ColumnElement[bool]:
    return (blocks.c.dataset_id == embedding.dataset_id) & (blocks.c.recipe == embedding.recipe)


def cut_in_block(db: Database, embedding: Embedding, block: int) -> int | None:
    """How many of the block's inputs the model cut short. None if it is not stored."""
    with db.reading() as connection:
        cut: int | None = connection.scalar(
            select(blocks.c.cut).where(_of(embedding), blocks.c.block == block)
        )
    return cut


def add_block(db: Database, embedding: Embedding, block: int, vectors: Vectors, cut: int) -> None:
    statement = db.upsert(blocks).values(
        dataset_id=embedding.dataset_id,
        recipe=embedding.recipe,
        block=block,
        dimensions=vectors.shape[1],
        vectors=vectors.astype("<f4").tobytes(),
        cut=cut,
    )
    with db.writing() as connection:
        # Another job on the same dataset may have got there first.
        connection.execute(statement.on_conflict_do_nothing())


def all_vectors(db: Database, embedding: Embedding) -> Vectors:
    """Call it only once every block is stored."""
    return _vectors.get(db, embedding.dataset_id, lambda: _read(db, embedding), embedding.recipe)


def _read(db: Database, embedding: Embedding) -> Vectors:
    """Read in one query, they would be held four times."""
    sizes = select(blocks.c.block, blocks.c.dimensions).where(_of(embedding))
    query, data = select(blocks.c.vectors).where(_of(embedding)), bytearray()
    with db.reading() as connection:
        stored = connection.execute(sizes.order_by(blocks.c.block)).all()
    for block, _ in stored:
        with db.reading() as connection:
            data += connection.execute(query.where(blocks.c.block == block)).scalar_one()
    return np.frombuffer(data, "<f4").reshape(-1, stored[0].dimensions)
