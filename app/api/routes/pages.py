"""The pages for people: the list of jobs, and a job's report."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import HTMLResponse

from app.api.deps import Ctx, OwnJob, Paging, Who, router_for
from app.api.pages.listing import list_page
from app.api.pages.report import report_page

router = router_for("Pages")
Refresh = Annotated[bool, Query(description="Reload the page while a job is queued or running")]


@router.get("/", response_class=HTMLResponse)
def show_jobs(context: Ctx, who: Who, window: Paging, refresh: Refresh = True) -> HTMLResponse:
    """The jobs, newest first."""
    return list_page(context.db, who.tenant, window, refresh)


@router.get("/v1/jobs/{job_id}/report", response_class=HTMLResponse)
def show_report(job: OwnJob, context: Ctx, who: Who, refresh: Refresh = True) -> HTMLResponse:
    """The verdict, and the evidence for it. A job that has not finished shows its best so far."""
    return report_page(context.db, who.tenant, job, refresh)
