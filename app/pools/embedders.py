"""Embeds a job's rows with the model that made its stored vectors, and never with other weights."""

from collections.abc import Iterable, Sequence
from functools import partial
from hashlib import blake2b

import numpy as np
from pydantic_core import to_json

from app.models.embeddings import Embedder, other_weights
from app.planning.plan import PoolPlan
from app.pools.loading import embedding_of
from app.rows import BLOCK_ROWS, Mapped
from app.store import datasets, embeddings
from app.store.caches import Cache
from app.store.database import Database
from casebook.errors import Invalid
from casebook.prompting.input_readers import Passage, embed_inputs
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Vectors

_ROWS_CHECKED = 3
_SAME_WEIGHTS = 0.9999
"""The least cosine between two embeddings of one text. Another device or batch size passes."""

_checked: Cache[None] = Cache(16, lambda _: 0)


def embedder_for(
    db: Database, task: Task, plan: PoolPlan, dataset_id: str, *, serving: bool = False
) -> Embedder:
    """Gives the embedder whose vectors can be compared with the pool's, and with the dataset's."""
    revision = plan.embedding_revision
    embedder = Embedder(plan.embedding_model, revision, plan.embedding_prompt, serving=serving)
    if revision:
        return embedder
    # Earlier releases stored no revision, so the stored vectors have to tell.
    for each in {plan.dataset, dataset_id}:
        embedding = embedding_of(task, plan, each)
        if embeddings.has_block(db, embedding, 0):
            check = partial(_check, db, task, plan, embedding, embedder)
            _checked.get(db, each, check, (embedding.recipe, embedder.revision))
    return embedder


def embed_rows(embedder: Embedder, task: Task, plan: PoolPlan, rows: Iterable[Row]) -> Vectors:
    return embed_inputs([passages_of(task, plan, row) for row in rows], embedder.embed)


def rows_to_embed(db: Database, task: Task, plan: PoolPlan, dataset_id: str) -> Sequence[Row]:
    """A dataset's rows as its blocks of vectors hold them: without those that play no part."""
    rows = datasets.all_rows(db, dataset_id)
    return Mapped(rows.__getitem__, embedding_of(task, plan, dataset_id).rows(len(rows)).tolist())


def digests_of(embedder: Embedder, task: Task, plan: PoolPlan, rows: Iterable[Row]) -> list[bytes]:
    """Digests all that decides each row's vector: the model, its prompt, and the text as read."""
    # Weights that nothing names may differ from another job's.
    model = [embedder.name, embedder.revision or plan.dataset, plan.embedding_prompt]
    named = (to_json([model, passages_of(task, plan, row)]) for row in rows)
    return [blake2b(each, digest_size=embeddings.DIGEST_BYTES).digest() for each in named]


def add_missing_digests(db: Database, task: Task, plan: PoolPlan) -> None:
    """Lets other datasets find the vectors that an earlier release stored for this pool.

    Raises Conflict if other weights than today's made them.
    """
    embedding = embedding_of(task, plan, plan.dataset)
    if blocks := embeddings.blocks_without_digests(db, embedding):
        embedder = embedder_for(db, task, plan, plan.dataset)
        rows = rows_to_embed(db, task, plan, plan.dataset)
        for block in blocks:
            its_rows = rows[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]
            embeddings.add_digests(db, embedding, block, digests_of(embedder, task, plan, its_rows))


def passages_of(task: Task, plan: PoolPlan, row: Row) -> list[Passage]:
    try:
        return plan.reader.passages(task, row)
    except Invalid:
        # The row is in no split, but keeps its place among the vectors.
        return [Passage("", 1)]


def _check(
    db: Database, task: Task, plan: PoolPlan, embedding: embeddings.Embedding, embedder: Embedder
) -> None:
    """Embeds the first rows again."""
    rows = rows_to_embed(db, task, plan, embedding.dataset_id)[:_ROWS_CHECKED]
    again = embed_rows(embedder, task, plan, rows)
    if (block := embeddings.read_block(db, embedding, 0)) is None:
        raise datasets.deleted(embedding.dataset_id)
    stored = block[: len(rows)]
    if again.shape != stored.shape or np.sum(again * stored, axis=1).min() < _SAME_WEIGHTS:
        raise other_weights(embedder.name)
