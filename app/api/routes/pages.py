"""The pages for people: the list of jobs, and a job's report."""

from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from fastapi.responses import HTMLResponse

from app.api.deps import Ctx, JobId, OwnJob, Paging, Who, Words, router_for
from app.api.pages.commands import Commands
from app.api.pages.contents import list_page, mistakes_page, report_page
from casebook.schemas.job import Status

router = router_for("Pages")
Refresh = Annotated[bool, Query(description="Keep the page up to date")]


async def _commands(request: Request, who: Who) -> Commands:
    return Commands(str(request.base_url).rstrip("/"), needs_key=not who.any_host)


OwnCommands = Annotated[Commands, Depends(_commands)]


@router.get("/", response_class=HTMLResponse)
def show_jobs(
    context: Ctx,
    who: Who,
    window: Paging,
    commands: OwnCommands,
    status: Literal[Status, ""] = "",
    q: Words = "",
    refresh: Refresh = True,
) -> HTMLResponse:
    """The jobs, newest first."""
    return list_page(context.db, who.tenant, window, status or None, q, commands, refresh)


@router.get("/v1/jobs/{job_id}/report", response_class=HTMLResponse)
def show_report(
    job_id: JobId, context: Ctx, who: Who, commands: OwnCommands, refresh: Refresh = True
) -> HTMLResponse:
    """The advice, and the evidence for it. A job that has not finished shows its best so far."""
    return report_page(context.db, who.tenant, job_id, commands, refresh)


@router.get("/v1/jobs/{job_id}/report/mistakes", response_class=HTMLResponse)
def show_mistakes(job: OwnJob, context: Ctx, window: Paging) -> HTMLResponse:
    """Every row that the chosen prompt got wrong, with its reply."""
    return mistakes_page(context.db, job, window)
