"""Embeds the rows that are not embedded yet."""

import asyncio
from collections.abc import Collection, Sequence

from app.engine.calling.ledger import Ledger
from app.engine.stages.job_run import AnyRun
from app.models.embeddings import MULTILINGUAL, Embedder
from app.planning.plan import PoolPlan
from app.pools.loading import embedding_of
from app.rows import BLOCK_ROWS, Mapped
from app.store import datasets, embeddings
from app.store.database import Database
from casebook.errors import Invalid
from casebook.prompting.fields import input_text
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SAMPLE = 200
_MANY_UNREAD = 0.1


async def embed_datasets(run: AnyRun, task: Task, plan: PoolPlan, used: Collection[str]) -> None:
    """Each block is stored as it is done, so a large pool can take many slices."""
    db, ledger, signal = run.db, run.ledger, run.signal
    embedder, cut = Embedder(plan.embedding_model), 0
    rows_of = {
        each: await asyncio.to_thread(_to_embed, db, task, plan, each) for each in sorted(used)
    }
    done, total = 0, sum(map(len, rows_of.values()))
    for dataset_id, rows in rows_of.items():
        embedding = embedding_of(task, plan, dataset_id)
        await _check_readable(embedder, task, rows, ledger)
        for block, start in enumerate(range(0, len(rows), BLOCK_ROWS)):
            # Looked up block by block, as other jobs on this dataset may be embedding it too.
            its_cut = await asyncio.to_thread(embeddings.cut_in_block, db, embedding, block)
            size, texts = min(BLOCK_ROWS, len(rows) - start), []
            if its_cut is None:
                signal.check()
                ledger.pace.embedded(0, done, total)
                texts = [_text(task, row) for row in rows[start : start + size]]
                its_cut = await asyncio.to_thread(embedder.count_cut, texts)
                ledger.pace.starts()
                vectors = await asyncio.to_thread(embedder.embed, texts)
                await ledger.write(embeddings.add_block, db, embedding, block, vectors, its_cut)
                ledger.has_progressed = True
            done, cut = done + size, cut + its_cut
            if texts or done == total:
                ledger.pace.embedded(len(texts), done, total)
    if cut:
        await ledger.warn(
            "inputs_cut_for_embedding",
            f"{cut:,} inputs are longer than {plan.embedding_model} reads, so similarity goes by "
            "their beginnings. Prompts hold them whole.",
        )


def _to_embed(db: Database, task: Task, plan: PoolPlan, dataset_id: str) -> Sequence[Row]:
    rows = datasets.all_rows(db, dataset_id)
    return Mapped(rows.__getitem__, embedding_of(task, plan, dataset_id).rows(len(rows)).tolist())


async def _check_readable(
    embedder: Embedder, task: Task, rows: Sequence[Row], ledger: Ledger
) -> None:
    texts = [_text(task, row) for row in rows[:: len(rows) // _SAMPLE + 1]]
    unread = await asyncio.to_thread(embedder.count_unread, texts)
    if unread > _MANY_UNREAD * len(texts):
        example = "" if embedder.name == MULTILINGUAL else f", such as {MULTILINGUAL}"
        await ledger.warn(
            "inputs_unread_by_embedding",
            f"{embedder.name} cannot read the letters of {unread / len(texts):.0%} of the inputs, "
            "so unrelated ones look alike, and examples chosen by similarity are as good as "
            f"random. Set CASEBOOK_EMBEDDING_MODEL to a model for their language{example}.",
        )


def _text(task: Task, row: Row) -> str:
    try:
        return input_text(task, row)
    except Invalid:
        # The row is in no split, but keeps its place among the vectors.
        return ""
