"""Embeds the rows that are not embedded yet."""

import asyncio
from collections.abc import Collection, Sequence

from app.engine.calling.ledger import Ledger
from app.engine.stages.job_run import AnyRun
from app.models.embeddings import MULTILINGUAL, Embedder
from app.planning.plan import PoolPlan
from app.pools.embedders import embed_rows, embedder_for, passages_of
from app.pools.loading import embedding_of
from app.rows import BLOCK_ROWS, Mapped
from app.store import datasets, embeddings
from app.store.database import Database
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SAMPLE = 200
_MANY_UNREAD = 0.1


async def embed_datasets(run: AnyRun, task: Task, plan: PoolPlan, used: Collection[str]) -> None:
    """Embeds the rows of the `used` datasets.

    Each block is stored as it is done, so a large pool can take many slices.
    """
    db, ledger, signal = run.db, run.ledger, run.signal
    rows_of = {
        each: await asyncio.to_thread(_to_embed, db, task, plan, each) for each in sorted(used)
    }
    done, total = 0, sum(map(len, rows_of.values()))
    for dataset_id, rows in rows_of.items():
        embedding = embedding_of(task, plan, dataset_id)
        await _check_readable(task, plan, rows, ledger)
        for block, start in enumerate(range(0, len(rows), BLOCK_ROWS)):
            # Looked up block by block, as other jobs on this dataset may be embedding it too.
            is_stored = await asyncio.to_thread(embeddings.has_block, db, embedding, block)
            size = min(BLOCK_ROWS, len(rows) - start)
            if not is_stored:
                signal.check()
                ledger.pace.embedded(0, done, total)
                embedder = await asyncio.to_thread(embedder_for, db, task, plan, dataset_id)
                await asyncio.to_thread(embedder.load)
                ledger.pace.starts()
                its_rows = rows[start : start + size]
                vectors = await asyncio.to_thread(embed_rows, embedder, task, plan, its_rows)
                await ledger.write(embeddings.add_block, db, embedding, block, vectors)
                ledger.has_progressed = True
            done += size
            if not is_stored or done == total:
                ledger.pace.embedded(0 if is_stored else size, done, total)


def _to_embed(db: Database, task: Task, plan: PoolPlan, dataset_id: str) -> Sequence[Row]:
    rows = datasets.all_rows(db, dataset_id)
    return Mapped(rows.__getitem__, embedding_of(task, plan, dataset_id).rows(len(rows)).tolist())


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
