"""A job's pool, put together from its dataset, the stored embeddings and its ranker."""

from dataclasses import replace

import numpy as np
from pydantic_core import to_json

from app.store import checkpoints, datasets, embeddings
from app.store.caches import Cache
from app.store.database import Database
from app.store.fitting import Fitting
from casebook.prompting.pool import Pool
from casebook.schemas.job import Job
from casebook.schemas.plan import Plan

_own_parts: Cache[Pool] = Cache(
    512, lambda p: p.numbers.nbytes + (p.ranker.nbytes if p.ranker else 0) + len(to_json(p.rows))
)
"""Without the dataset's rows and vectors, which would then outlive their own caches."""


def embedding_of(job: Job, plan: Plan, dataset_id: str) -> embeddings.Embedding:
    task = job.spec.task
    # A conversation is embedded as a transcript, and the same field without the flag as JSON.
    fields = task.input_fields + ["\nconversation"] * task.conversation
    return embeddings.Embedding.of(dataset_id, plan.embedding_model, fields)


def load(db: Database, job: Job, plan: Plan, ranked: bool = False) -> Pool:
    """Call it only after the prepare phase's work. `ranked` asks for its ranker too."""
    spec, rows = job.spec, datasets.all_rows(db, plan.pool_dataset)
    vectors = embeddings.all_vectors(db, embedding_of(job, plan, plan.pool_dataset))

    def whole(own: Pool) -> Pool:
        return replace(own, rows=own.rows or rows, vectors=vectors)

    def own_parts() -> Pool:
        numbers, taught = plan.pool_rows(len(rows)), {}
        if spec.task.rationales:
            taught = checkpoints.exemplars(db, job, numbers)
            numbers = sorted(checkpoints.working(db, job.id))
        own = Pool(
            spec.task,
            taught,
            np.array(numbers),
            seed=spec.search.seed,
            wordings=spec.search.wordings,
        )
        if not ranked:
            return own
        with Fitting(db, job.id, whole(own)) as fitting:
            return replace(own, ranker=fitting.ranked().ranker)

    return whole(_own_parts.get(db, job.id, own_parts, ranked))
