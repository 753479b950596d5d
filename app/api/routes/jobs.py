"""Submitting, following and steering jobs."""

from typing import Annotated

from fastapi import Depends, Header, Query, Request

from app.api import examples
from app.api.bodies import CheckedRequest
from app.api.deps import (
    Ctx,
    JobId,
    JobToChange,
    OwnJob,
    Paging,
    Polls,
    Waker,
    Who,
    Words,
    router_for,
)
from app.api.disconnects import while_connected
from app.api.pages.listing import find_lines
from app.api.tenants import in_thread
from app.engine.optimize.running.checkpoint import describe_search
from app.engine.scheduling import steering
from app.engine.submission.draft import Submitter
from app.engine.submit import estimate, submit
from app.store import aliases, calls, deleting, events, jobs
from app.store.caches import forget_deleted
from casebook.schemas.job import ACTIVE, Call, Event, Job, Status
from casebook.schemas.replies import Checkpoint, Estimate, Page
from casebook.schemas.requests import JobRequest, ResumeRequest

router = router_for("Jobs", "/v1/jobs")


async def _with_rows(
    body: Annotated[JobRequest, examples.example(examples.JOB)], request: CheckedRequest
) -> JobRequest:
    return body.model_copy(update=request.rows)


NewJob = Annotated[JobRequest, Depends(_with_rows)]


@router.post("", status_code=202)
def create_job(
    body: NewJob,
    context: Ctx,
    who: Who,
    wake: Waker,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Job:
    """Check the data, plan the budget and queue the job.

    The same `Idempotency-Key` with the same body answers with the first job.
    """
    job = submit(Submitter(context, who.tenant, who.any_host), body, idempotency_key or None)
    wake(job.id)
    return job


@router.post("/estimate")
def estimate_job(body: NewJob, context: Ctx, who: Who) -> Estimate:
    """What this job would spend, and what is inferred for it. Calls no model, stores nothing."""
    return estimate(Submitter(context, who.tenant, who.any_host), body)


@router.get("")
def list_jobs(
    context: Ctx, who: Who, window: Paging, status: Status | None = None, q: Words = ""
) -> Page[Job]:
    """Newest first."""
    if not q:
        return jobs.page(context.db, who.tenant, window, status)
    lines, cursor = find_lines(context.db, who.tenant, window, status, q)
    return Page(data=[line.job for line in lines], next=cursor)


@router.get("/{job_id}")
async def read_job(
    job_id: JobId,
    request: Request,
    context: Ctx,
    who: Who,
    polls: Polls,
    wait: Annotated[float, Query(ge=0, le=3600)] = 0,
) -> Job:
    """With `wait`, hold the reply up to that many seconds while the job is queued or running."""
    job_id, _ = await in_thread(aliases.resolve, context.db, who.tenant, job_id)
    if wait and await in_thread(jobs.status_of, context.db, who.tenant, job_id) in ACTIVE:
        await request.body()
        async with while_connected(request.receive):
            await polls.wait(job_id, wait)
    return await in_thread(jobs.get, context.db, who.tenant, job_id)


@router.delete("/{job_id}", status_code=204)
def delete_job(job: JobToChange, context: Ctx) -> None:
    """Stop the job, and remove its replies, its key and its inline rows. 409 if it has an alias."""
    deleting.remove_job(context.db, job.id)
    forget_deleted(context.db)


@router.post("/{job_id}/cancel")
def cancel_job(job: JobToChange, context: Ctx, who: Who) -> Job:
    """Stop spending for good. The best so far stays readable."""
    return steering.cancel(context, who.tenant, job)


@router.post("/{job_id}/pause")
def pause_job(job: JobToChange, context: Ctx, who: Who) -> Job:
    """Stop spending until `resume`. The best so far stays readable."""
    return steering.pause(context, who.tenant, job)


@router.post("/{job_id}/resume")
def resume_job(
    job: JobToChange, context: Ctx, who: Who, wake: Waker, body: ResumeRequest | None = None
) -> Job:
    """Go on from the checkpoint, with a new budget or key if one is given."""
    resumed = steering.resume(context, who.tenant, job, body or ResumeRequest(), who.any_host)
    wake(job.id)
    return resumed


@router.get("/{job_id}/events")
def list_events(job: OwnJob, context: Ctx, window: Paging) -> Page[Event]:
    """Oldest first. To follow a running job, pass the last `id` seen as `cursor`."""
    return events.page(context.db, job.id, window)


@router.get("/{job_id}/calls")
def list_calls(job: OwnJob, context: Ctx, window: Paging) -> Page[Call]:
    """Each stored reply, in the order of arrival."""
    return calls.page(context.db, job.id, window)


@router.get("/{job_id}/checkpoint")
def read_checkpoint(job: OwnJob, context: Ctx) -> Checkpoint:
    """The search's model after its latest round. 409 before the first."""
    return describe_search(context.db, job)
