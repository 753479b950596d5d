"""Gathers what the list of jobs shows."""

from fastapi.responses import HTMLResponse

from app.api.pages.html import page
from app.evaluation.summary import RIVAL_NAMES
from app.store import checkpoints, datasets, jobs
from app.store.database import Database
from app.store.paging import Window
from casebook._domain.job import ACTIVE


def list_page(db: Database, tenant: str, window: Window, refresh: bool) -> HTMLResponse:
    found = jobs.page(db, tenant, window)
    used = {job.spec.dataset for job in found.data}
    return page(
        "jobs.html",
        jobs=found,
        window=window,
        datasets={each: datasets.get(db, tenant, each) for each in used},
        holdouts={
            job.id: result.holdout
            for job in found.data
            if job.status == "succeeded" and (result := checkpoints.bare_result(db, job.id))
        },
        rival_names=RIVAL_NAMES,
        is_active=any(job.status in ACTIVE for job in found.data),
        refresh=refresh,
    )
