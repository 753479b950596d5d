"""What routes are handed. All are async, since FastAPI would give a plain function a thread."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request

from app.api.access import Access
from app.api.bodies import CheckedRoute
from app.api.errors import DOCUMENTED
from app.api.long_polls import LongPolls
from app.api.tenants import in_thread
from app.engine.scheduling.runner import Wake
from app.serving.clients import Clients
from app.store import aliases, jobs
from app.store.context import Context
from app.store.database import Database
from app.store.paging import Window
from casebook.errors import Conflict
from casebook.schemas.job import Job


def router_for(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=CheckedRoute, responses=DOCUMENTED)


def _from_app(name: str) -> Any:
    async def provide(request: Request) -> Any:
        return getattr(request.state, name)

    return Depends(provide)


Ctx = Annotated[Context, _from_app("context")]
Waker = Annotated[Wake, _from_app("wake")]
ModelClients = Annotated[Clients, _from_app("clients")]
Polls = Annotated[LongPolls, _from_app("polls")]
Who = Annotated[Access, _from_app("access")]
JobId = Annotated[str, Path(description="The job's id, or an alias")]


async def _own_job(context: Ctx, who: Who, job_id: JobId) -> Job:
    return await in_thread(_job_named, context.db, who.tenant, job_id)


def _job_named(db: Database, tenant: str, name: str) -> Job:
    job_id, _ = aliases.resolve(db, tenant, name)
    return jobs.get(db, tenant, job_id)


async def _job_to_change(
    job: Annotated[Job, Depends(_own_job)], job_id: Annotated[str, Path(description="The job's id")]
) -> Job:
    """Refuses an alias, which may have moved since the caller last looked."""
    if job_id != job.id:
        message = f"{job_id} is an alias, now for {job.id}. To change or delete a job, give its id."
        raise Conflict("job_id_needed", message)
    return job


async def _window(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(description="The `next` of the page before")] = None,
) -> Window:
    return Window(limit, cursor)


OwnJob = Annotated[Job, Depends(_own_job)]
JobToChange = Annotated[Job, Depends(_job_to_change)]
Paging = Annotated[Window, Depends(_window)]
Words = Annotated[
    str,
    Query(
        max_length=200, description="Words that the list of jobs shows, such as a name or a model"
    ),
]
