"""Gives the model that made a job's stored vectors, and never one with other weights."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from app.models.embeddings import Embedder, other_weights
from app.planning.plan import PoolPlan
from app.pools.loading import embedding_of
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
    rows = datasets.all_rows(db, embedding.dataset_id)
    numbers = embedding.rows(len(rows))[:_ROWS_CHECKED].tolist()
    again = embed_rows(embedder, task, plan, map(rows.__getitem__, numbers))
    stored = embeddings.first_block(db, embedding)[: len(numbers)]
    if again.shape != stored.shape or np.sum(again * stored, axis=1).min() < _SAME_WEIGHTS:
        raise other_weights(embedder.name)
