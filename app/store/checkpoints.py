"""Reads a job's latest checkpoint, and the result that was written with it."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import select

from app.scoring.working import with_working
from app.store import datasets, documents
from app.store.database import Database
from app.store.tables import checkpoints, job_inputs
from casebook.errors import Conflict
from casebook.schemas.job import ACTIVE, Job
from casebook.schemas.result import Result
from casebook.schemas.values import Row

_MISTAKES_SHOWN = 50


def _read(db: Database, job_id: str, column: str) -> dict[str, Any] | None:
    with db.reading() as connection:
        stored: dict[str, Any] | None = connection.scalar(
            select(checkpoints.c[column]).where(checkpoints.c.job_id == job_id)
        )
    return stored


def state(db: Database, job_id: str) -> dict[str, Any] | None:
    return _read(db, job_id, "state")


def race(db: Database, job_id: str) -> dict[str, Any] | None:
    return _read(db, job_id, "race")


def working(db: Database, job_id: str) -> dict[int, str]:
    """By row number, the generated working that was kept."""
    return {int(row): text for row, text in (_read(db, job_id, "working") or {}).items()}


def exemplars(db: Database, job: Job, numbers: Iterable[int]) -> dict[int, Row]:
    """Rows of the pool as prompts show them, with any working that was generated."""
    rows, task = datasets.rows_at(db, job.spec.dataset, numbers), job.spec.task
    return with_working(task, rows, working(db, job.id)) if task.rationales else rows


def bare_result(db: Database, job_id: str) -> Result | None:
    """As stored: its subsets have no exemplars, and its holdout has every mistake."""
    query = select(checkpoints.c.result, job_inputs.c.spec).where(
        checkpoints.c.job_id == job_id, job_inputs.c.job_id == checkpoints.c.job_id
    )
    with db.reading() as connection:
        row = connection.execute(query).first()
    return documents.read_result(row.result, row.spec) if row and row.result else None


def result(db: Database, job: Job) -> Result:
    """The best so far, with its exemplars."""
    bare = bare_result(db, job.id)
    if bare is None or not bare.subsets:
        raise nothing_yet(job)
    rows = exemplars(db, job, (n for each in bare.subsets for n in each.rows))
    subsets = [
        each.model_copy(update={"exemplars": [rows[number] for number in each.rows]})
        for each in bare.subsets
    ]
    holdout = bare.holdout and bare.holdout.model_copy(
        update={"mistakes": bare.holdout.mistakes[:_MISTAKES_SHOWN]}
    )
    return bare.model_copy(update={"subsets": subsets, "holdout": holdout})


def nothing_yet(job: Job) -> Conflict:
    if job.status in ACTIVE:
        fix = f"Wait for it with GET /v1/jobs/{job.id}?wait=60."
    else:
        fix = "Resume it." if job.status == "paused" else "Submit a new job."
    return Conflict("no_result", f"The job is {job.status}, and has no result yet. {fix}")
