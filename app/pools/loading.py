"""Loads a job's pool and its other rows, with their embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic_core import to_json

from app.planning.plan import PoolPlan
from app.pools.exemplars import exemplars
from app.pools.fitting import Fitting, Suspects
from app.store import checkpoints, datasets, embeddings, rankers
from app.store.caches import Cache
from app.store.database import Database
from casebook.prompting.input_readers import Opening
from casebook.prompting.pool import Pool
from casebook.prompting.query import Query
from casebook.schemas.job import Job, Status
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Vectors

_own_parts: Cache[Pool] = Cache(
    512, lambda p: p.numbers.nbytes + (p.ranker.nbytes if p.ranker else 0) + len(to_json(p.rows))
)
"""Without the dataset's rows and vectors, which would then outlive their own caches."""


@dataclass(frozen=True)
class EmbeddedRows:
    """A whole dataset, by row number."""

    rows: Sequence[Row]
    vectors: Vectors

    def query(self, number: int) -> Query:
        return Query(self.rows[number], self.vectors[number], number)


def embedding_of(task: Task, plan: PoolPlan, dataset_id: str) -> embeddings.Embedding:
    # A conversation is embedded as a transcript, and the same field without the flag as JSON.
    fields = [*task.input_fields, "\nconversation"] if task.conversation else task.input_fields
    skipped = plan.unembedded.get(dataset_id, ())
    model = plan.embedding_model
    # Earlier releases stored their vectors under the name alone.
    if not isinstance(plan.reader, Opening):
        model = to_json(
            [model, plan.embedding_revision, plan.embedding_prompt, plan.reader]
        ).decode()
    return embeddings.Embedding.of(dataset_id, model, fields, skipped)


def load_rows(db: Database, task: Task, plan: PoolPlan, dataset_id: str) -> EmbeddedRows:
    """Loads a dataset with its embeddings, which must all be stored already."""
    vectors = embeddings.all_vectors(db, embedding_of(task, plan, dataset_id))
    return EmbeddedRows(datasets.all_rows(db, dataset_id), vectors)


def load_pool(db: Database, job: Job, plan: PoolPlan, *, with_ranker: bool = False) -> Pool:
    """The pool that the job serves now, which is the one that it scores until it has succeeded.

    Call it only after the prepare phase. A ranker is fitted if none is stored.
    """
    return _load(db, job, plan, job.status, with_ranker)


def load_scored_pool(db: Database, job: Job, plan: PoolPlan, *, with_ranker: bool) -> Pool:
    """The pool that the holdout was scored with, which has none of the held-out rows."""
    return _load(db, job, plan, "running", with_ranker)


def fit_served(db: Database, job: Job, plan: PoolPlan, with_ranker: bool) -> Suspects:
    """Fits the pool that the job will serve once it succeeds, and gives its doubtful rows."""
    with Fitting(db, job.id, _load(db, job, plan, "succeeded", with_ranker=False)) as fitting:
        if with_ranker:
            fitting.ranked(served_fold(plan, "succeeded"))
        return fitting.suspect_rows()


def served_fold(plan: PoolPlan, status: Status) -> int:
    """Where the ranker is stored that a job in this status serves."""
    return rankers.JOINED_POOL if plan.joining and status == "succeeded" else rankers.WHOLE_POOL


def _load(db: Database, job: Job, plan: PoolPlan, status: Status, with_ranker: bool) -> Pool:
    task, fold = job.spec.task, served_fold(plan, status)
    dataset = load_rows(db, task, plan, plan.dataset)

    def whole(own: Pool) -> Pool:
        return replace(own, rows=own.rows or dataset.rows, vectors=dataset.vectors)

    def own_parts() -> Pool:
        numbers, taught = plan.served(status).rows(len(dataset.rows)), {}
        if task.rationales:
            taught = exemplars(db, job, numbers)
            numbers = sorted(checkpoints.working(db, job.id))
        own = Pool(task, taught, np.array(numbers), seed=plan.seed, reader=plan.reader)
        if not with_ranker:
            return own
        with Fitting(db, job.id, whole(own)) as fitting:
            return replace(own, ranker=fitting.ranked(fold).ranker)

    return whole(_own_parts.get(db, job.id, own_parts, (fold, with_ranker)))
