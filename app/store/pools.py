"""A job's pool, put together from its dataset, the stored embeddings and its ranker."""

import threading
from dataclasses import replace

import numpy as np
from cachetools import LRUCache, cached

from app.store import checkpoints, datasets, embeddings, rankers
from app.store.database import Database
from casebook._domain import limits
from casebook._domain.job import Job
from casebook._domain.plan import Plan
from casebook._prompting.expected import gold
from casebook._prompting.fields import input_text
from casebook._prompting.pool import Pool, Rows
from casebook._retrieval.ranker import Ranker

_fitting = threading.Lock()
"""A large fit takes hundreds of megabytes, so a process makes one at a time."""


def embedding_of(job: Job, plan: Plan, dataset_id: str) -> embeddings.Embedding:
    task = job.spec.task
    # A conversation is embedded as a transcript, and the same field without the flag as JSON.
    fields = task.input_fields + ["\nconversation"] * task.conversation
    return embeddings.Embedding.of(dataset_id, plan.embedding_model, fields)


@cached(
    LRUCache(1024 * limits.MB, lambda p: p.vectors.nbytes + (p.ranker.nbytes if p.ranker else 0)),
    key=lambda db, job, plan, ranked=False: (db, job.id, ranked),
    condition=threading.Condition(),
)
def load(db: Database, job: Job, plan: Plan, ranked: bool = False) -> Pool:
    """Call it only after the prepare phase's work. `ranked` asks for its ranker too."""
    rows: Rows = datasets.all_rows(db, plan.pool_dataset)
    spec, numbers = job.spec, plan.pool_rows(len(rows))
    if spec.task.rationales:
        rows = checkpoints.exemplars(db, job, numbers)
        numbers = sorted(checkpoints.working(db, job.id))
    vectors = embeddings.all_vectors(db, embedding_of(job, plan, plan.pool_dataset))
    pool = Pool(spec.task, rows, np.array(numbers), vectors, spec.search.seed, spec.search.wordings)
    return with_ranker(db, job.id, rankers.WHOLE_POOL, pool) if ranked else pool


def with_ranker(db: Database, job_id: str, fold: int, pool: Pool) -> Pool:
    return replace(pool, ranker=rankers.load_or_fit(db, job_id, fold, lambda: _fit(pool)))


def suspect_rows(pool: Pool) -> list[int]:
    from app.retrieval.suspects import find_suspects

    with _fitting:
        return list(pool.row_numbers(find_suspects(*_texts(pool), pool.vectors, pool.numbers)))


def _fit(pool: Pool) -> Ranker:
    # scikit-learn takes a second to import, which most commands would pay for nothing.
    from app.retrieval.fit import fit_ranker

    with _fitting:
        return fit_ranker(*_texts(pool), pool.vectors, pool.numbers, bool(pool.task.labels))


def _texts(pool: Pool) -> tuple[list[str], list[str]]:
    task, rows = pool.task, pool.exemplars(pool.numbers.tolist())
    return [input_text(task, row) for row in rows], [gold(task, row) for row in rows]
