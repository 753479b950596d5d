"""The pages for people: the list of jobs, and a job's report."""

from typing import Annotated, Literal

from fastapi import Query, Request
from fastapi.responses import HTMLResponse

from app.api.deps import Ctx, OwnJob, Paging, Who, Words, router_for
from app.api.pages.commands import Commands
from app.api.pages.contents import list_page, mistakes_page, report_page
from casebook.schemas.job import Status

router = router_for("Pages")
Refresh = Annotated[bool, Query(description="Keep the page up to date")]


@router.get("/", response_class=HTMLResponse)
def show_jobs(
    context: Ctx,
    who: Who,
    window: Paging,
    status: Literal[Status, ""] = "",
    q: Words = "",
    refresh: Refresh = True,
) -> HTMLResponse:
    """The jobs, newest first."""
    return list_page(context.db, who.tenant, window, status or None, q, refresh)


@router.get("/v1/jobs/{job_id}/report", response_class=HTMLResponse)
def show_report(
    job: OwnJob, request: Request, context: Ctx, who: Who, refresh: Refresh = True
) -> HTMLResponse:
    """The advice, and the evidence for it. A job that has not finished shows its best so far."""
    commands = Commands(job, str(request.base_url).rstrip("/"), needs_key=not who.any_host)
    return report_page(context.db, who.tenant, commands, refresh)


@router.get("/v1/jobs/{job_id}/report/mistakes", response_class=HTMLResponse)
def show_mistakes(job: OwnJob, context: Ctx, window: Paging) -> HTMLResponse:
    """Every row that the chosen prompt got wrong, with its reply."""
    return mistakes_page(context.db, job, window)
