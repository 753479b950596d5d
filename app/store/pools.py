"""A job's pool, put together from its dataset and the stored embeddings."""

import threading

import numpy as np
from cachetools import LRUCache, cached

from app.domain import limits
from app.domain.job import Job
from app.domain.plan import Plan
from app.prompting.pool import Pool
from app.store import datasets, embeddings
from app.store.database import Database


def embedding_of(job: Job, plan: Plan, dataset_id: str) -> embeddings.Embedding:
    return embeddings.Embedding.of(dataset_id, plan.embedding_model, job.spec.task.input_fields)


@cached(
    LRUCache(1024 * limits.MB, lambda pool: pool.vectors.nbytes),
    key=lambda db, job, plan: (db, job.id),
    condition=threading.Condition(),
)
def load(db: Database, job: Job, plan: Plan) -> Pool:
    """Call it only once the job is past `prepare`."""
    rows = datasets.all_rows(db, plan.pool_dataset)
    numbers = np.array(plan.pool_rows(len(rows)))
    vectors = embeddings.all_vectors(db, embedding_of(job, plan, plan.pool_dataset))
    return Pool(rows, numbers, vectors[numbers] if plan.outside_pool else vectors)
