"""Reads a few of a pool's rows, as its prompts show them."""

from collections.abc import Iterable

from app.scoring.working import with_working
from app.store import checkpoints, datasets
from app.store.database import Database
from casebook.schemas.job import Job
from casebook.schemas.values import Row


def exemplars(db: Database, job: Job, numbers: Iterable[int]) -> dict[int, Row]:
    """By row number, with any working that was generated."""
    rows, task = datasets.rows_at(db, job.spec.pool_dataset, numbers), job.spec.task
    return with_working(task, rows, checkpoints.working(db, job.id)) if task.rationales else rows
