"""Gathers what the list of jobs shows."""

from typing import get_args

from fastapi.responses import HTMLResponse

from app.api.pages.html import page
from app.evaluation.summary import rival_names
from app.store import aliases, checkpoints, datasets, jobs
from app.store.database import Database
from app.store.paging import Window
from casebook._domain.job import Status


def list_page(
    db: Database, tenant: str, window: Window, status: Status | None, words: str, refresh: bool
) -> HTMLResponse:
    found = jobs.page(db, tenant, window, status, words)
    used = {job.spec.dataset for job in found.data}
    return page(
        "jobs.html",
        jobs=found,
        query={
            "q": words,
            "status": status or "",
            "limit": window.limit,
            "cursor": window.cursor or "",
        },
        statuses=get_args(Status),
        aliases=aliases.of_jobs(db, [job.id for job in found.data]),
        datasets={each: datasets.get(db, tenant, each) for each in used},
        holdouts={
            job.id: result.holdout
            for job in found.data
            if job.status == "succeeded" and (result := checkpoints.bare_result(db, job.id))
        },
        rival_names=rival_names,
        follows=True,
        refresh=refresh,
    )
