"""Reads a job's latest checkpoint, and the result that was written with it."""

from typing import Any

from sqlalchemy import select

from app.store import documents
from app.store.database import Database
from app.store.tables import checkpoints
from casebook.errors import Conflict
from casebook.schemas.job import ACTIVE, Job
from casebook.schemas.result import Result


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


def result(db: Database, job_id: str) -> Result | None:
    """Reads the result as stored: its subsets have no exemplars, and its holdout every mistake."""
    stored = _read(db, job_id, "result")
    return documents.read_result(stored) if stored else None


def required_result(db: Database, job: Job) -> Result:
    """Reads the result. Raises Conflict if the job has none yet."""
    if found := result(db, job.id):
        return found
    raise nothing_yet(job)


def nothing_yet(job: Job) -> Conflict:
    if not job.spec.is_scored:
        message = (
            f"{job.id} answers rows, and has no result of its own. Its answers are at "
            f"GET /v1/jobs/{job.id}/output, and its recipe is that of {job.spec.recipe_from}."
        )
        return Conflict("no_result", message)
    if job.status in ACTIVE:
        fix = f"Wait for it with GET /v1/jobs/{job.id}?wait=60."
    else:
        fix = "Resume it." if job.status == "paused" else "Submit a new job."
    return Conflict("no_result", f"The job is {job.status}, and has no result yet. {fix}")
