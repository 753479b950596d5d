"""A job's pool, put together from its dataset, the stored embeddings and its ranker."""

import threading
from dataclasses import replace

import numpy as np
from pydantic_core import to_json

from app.rows import Mapped
from app.store import checkpoints, datasets, embeddings, rankers
from app.store.caches import Cache
from app.store.database import Database
from casebook._domain.job import Job
from casebook._domain.plan import Plan
from casebook._prompting.expected import gold
from casebook._prompting.fields import input_text
from casebook._prompting.pool import Pool
from casebook._retrieval.ranker import Ranker

_fitting = threading.Lock()
"""A large fit takes hundreds of megabytes, so a process makes one at a time."""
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
        if ranked:
            return replace(
                own, ranker=with_ranker(db, job.id, rankers.WHOLE_POOL, whole(own)).ranker
            )
        return own

    return whole(_own_parts.get(db, job.id, own_parts, ranked))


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
    task, rows = pool.task, Mapped(pool.rows.__getitem__, pool.numbers.tolist())
    return [input_text(task, row) for row in rows], [gold(task, row) for row in rows]
