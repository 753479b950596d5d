"""A job's pool, put together from its dataset, the stored embeddings and its ranker."""

import threading
from dataclasses import replace

import numpy as np
from cachetools import LRUCache, cached

from app.domain import limits
from app.domain.job import Job
from app.domain.plan import Plan
from app.prompting.expected import gold
from app.prompting.fields import input_text
from app.prompting.pool import Pool
from app.retrieval.ranker import Ranker
from app.store import datasets, embeddings, rankers
from app.store.database import Database

_fitting = threading.Lock()
"""A large fit takes hundreds of megabytes, so a process makes one at a time."""


def embedding_of(job: Job, plan: Plan, dataset_id: str) -> embeddings.Embedding:
    return embeddings.Embedding.of(dataset_id, plan.embedding_model, job.spec.task.input_fields)


@cached(
    LRUCache(1024 * limits.MB, lambda p: p.vectors.nbytes + (p.ranker.nbytes if p.ranker else 0)),
    key=lambda db, job, plan, ranked=False: (db, job.id, ranked),
    condition=threading.Condition(),
)
def load(db: Database, job: Job, plan: Plan, ranked: bool = False) -> Pool:
    """Call it only once the rows are embedded. `ranked` asks for its ranker too."""
    rows = datasets.all_rows(db, plan.pool_dataset)
    vectors = embeddings.all_vectors(db, embedding_of(job, plan, plan.pool_dataset))
    numbers = np.array(plan.pool_rows(len(rows)))
    pool = Pool(job.spec.task, rows, numbers, vectors, job.spec.search.seed)
    return with_ranker(db, job.id, rankers.WHOLE_POOL, pool) if ranked else pool


def with_ranker(db: Database, job_id: str, fold: int, pool: Pool) -> Pool:
    return replace(pool, ranker=rankers.load_or_fit(db, job_id, fold, lambda: _fit(pool)))


def _fit(pool: Pool) -> Ranker:
    # scikit-learn takes a second to import, which most commands would pay for nothing.
    from app.retrieval.fit import fit_ranker

    task, rows = pool.task, pool.exemplars(pool.numbers.tolist())
    inputs, answers = [input_text(task, row) for row in rows], [gold(task, row) for row in rows]
    has_labels = bool(task.labels)
    with _fitting:
        return fit_ranker(inputs, answers, pool.vectors, pool.numbers, has_labels)
