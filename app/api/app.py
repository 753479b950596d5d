"""Puts the API together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Security
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from app.api import errors
from app.api.gate import Gate
from app.api.long_polls import LongPolls
from app.api.metrics import Metrics
from app.api.routes import aliases, datasets, drop_in, health, jobs, pages, results
from app.engine.scheduling.runner import Wake
from app.serving.clients import Clients
from app.store.caches import forget_deleted
from app.store.context import Context
from app.store.erasing import erase_deleted
from casebook.errors import Unavailable

_DESCRIPTION = """Finds the few-shot examples that make a language model best at a task.

Upload a dataset, submit a job, wait for it, then read its result and build prompts from it.
A row number is a 0-based position in a dataset."""


def create_app(
    context: Context, waker: AbstractContextManager[Wake], *, loopback_bind: bool
) -> FastAPI:
    """Builds the API.

    `waker` is entered while the app serves, and gives the function that wakes a job.
    """
    metrics = Metrics(context.db)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        with waker as wake:
            async with aclosing(Clients(context)) as clients:
                forgetting = asyncio.create_task(_keep_forgetting(context))
                shared = {"context": context, "wake": wake, "metrics": metrics, "clients": clients}
                yield shared | {"polls": LongPolls(context.db)}
                forgetting.cancel()
        with suppress(Unavailable):
            erase_deleted(context.db)

    # It serves the scripts of /docs itself, where FastAPI would load them from the internet.
    app = FastAPIOffline(
        static_url="/docs/static",
        title="Casebook",
        version=version("casebook"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    # The gate checks the key. This only puts it in the document.
    bearer = Security(HTTPBearer(auto_error=False))
    for resource in (datasets, jobs, results, aliases, drop_in, pages):
        app.include_router(resource.router, dependencies=[bearer])
    app.include_router(health.router)
    errors.install(app)
    app.add_middleware(Gate, context=context, metrics=metrics, loopback_bind=loopback_bind)
    return app


async def _keep_forgetting(context: Context) -> None:
    while True:
        await asyncio.sleep(context.settings.sweep_seconds)
        with suppress(Unavailable):
            await asyncio.to_thread(forget_deleted, context.db)
            await asyncio.to_thread(erase_deleted, context.db)
