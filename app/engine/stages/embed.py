"""Embeds the rows whose text the tenant has no vector of yet."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence

import numpy as np

from app.engine.calling.ledger import Ledger
from app.engine.stages.job_run import AnyRun
from app.models.embeddings import MULTILINGUAL, Embedder
from app.planning.plan import PoolPlan
from app.pools.embedders import digests_of, embed_rows, embedder_for, passages_of, rows_to_embed
from app.pools.loading import embedding_of
from app.rows import BLOCK_ROWS
from app.store import embeddings
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SAMPLE = 200
_MANY_UNREAD = 0.1
_BLOCKS_LOOKED_UP = 64
"""At once. Each look-up reads all of the tenant's digests, and holds the vectors that it finds."""


async def embed_datasets(run: AnyRun, task: Task, plan: PoolPlan, used: Collection[str]) -> None:
    """Stores a vector for each row of the `used` datasets.

    Each block is stored as it is done, so a large pool can take many slices.
    """
    db, pace = run.db, run.ledger.pace
    rows_of = {
        each: await asyncio.to_thread(rows_to_embed, db, task, plan, each) for each in sorted(used)
    }
    done, total = 0, sum(map(len, rows_of.values()))
    for dataset_id, rows in rows_of.items():
        await _check_readable(task, plan, rows, run.ledger)
        embedding = embedding_of(task, plan, dataset_id)
        stored = await asyncio.to_thread(embeddings.stored_blocks, db, embedding)
        missing = [n for n, _ in enumerate(range(0, len(rows), BLOCK_ROWS)) if n not in stored]
        done += len(rows) - sum(len(_span(rows, block)) for block in missing)
        pace.embedded(0, done, total)
        for start in range(0, len(missing), _BLOCKS_LOOKED_UP):
            blocks = missing[start : start + _BLOCKS_LOOKED_UP]
            async for size in _store_blocks(run, task, plan, embedding, rows, blocks):
                done += size
                pace.embedded(size, done, total)


async def _store_blocks(
    run: AnyRun,
    task: Task,
    plan: PoolPlan,
    embedding: embeddings.Embedding,
    rows: Sequence[Row],
    blocks: Sequence[int],
) -> AsyncIterator[int]:
    """Stores these blocks in turn, and gives each one's count of rows once it is stored."""
    db, ledger = run.db, run.ledger
    run.signal.check()
    embedder = await asyncio.to_thread(embedder_for, db, task, plan, embedding.dataset_id)
    numbers = [number for block in blocks for number in _span(rows, block)]
    read = map(rows.__getitem__, numbers)
    every_digest = await asyncio.to_thread(digests_of, embedder, task, plan, read)
    digest_of = dict(zip(numbers, every_digest, strict=True))
    known = await asyncio.to_thread(embeddings.find, db, run.tenant, every_digest)
    for block in blocks:
        span = _span(rows, block)
        # Looked up block by block, as other jobs on this dataset may be embedding it too.
        if not await asyncio.to_thread(embeddings.has_block, db, embedding, block):
            run.signal.check()
            if new := {digest_of[n]: rows[n] for n in span if digest_of[n] not in known}:
                await asyncio.to_thread(embedder.load)
                ledger.pace.starts()
                made = await asyncio.to_thread(embed_rows, embedder, task, plan, new.values())
                known.update(zip(new, made, strict=True))
            digests = [digest_of[number] for number in span]
            vectors = np.stack([known[digest] for digest in digests])
            await ledger.write(embeddings.add_block, db, embedding, block, vectors, digests)
            ledger.has_progressed = True
        yield len(span)


def _span(rows: Sequence[Row], block: int) -> range:
    return range(len(rows))[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]


async def _check_readable(task: Task, plan: PoolPlan, rows: Sequence[Row], ledger: Ledger) -> None:
    embedder = await asyncio.to_thread(Embedder, plan.embedding_model, plan.embedding_revision)
    sample = rows[:: len(rows) // _SAMPLE + 1]
    texts = await asyncio.to_thread(lambda: [passages_of(task, plan, r)[0].text for r in sample])
    unread = await asyncio.to_thread(embedder.count_unread, texts)
    if unread > _MANY_UNREAD * len(texts):
        example = "" if embedder.name == MULTILINGUAL else f", such as {MULTILINGUAL}"
        await ledger.warn(
            "inputs_unread_by_embedding",
            f"{embedder.name} cannot read the letters of {unread / len(texts):.0%} of the inputs, "
            "so unrelated ones look alike, and examples chosen by similarity are as good as "
            f"random. Set CASEBOOK_EMBEDDING_MODEL to a model for their language{example}.",
        )
