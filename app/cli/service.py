"""Wires the API to a runner and a web server."""

from contextlib import AbstractContextManager

import uvicorn

from app.api.access import is_loopback
from app.api.app import create_app
from app.engine.scheduling.broker import Publisher
from app.engine.scheduling.runner import InProcessRunner, Wake
from app.store.context import Context

_SHUTDOWN_SECONDS = 10
"""How long requests under way, long polls among them, may hold up a shutdown."""


def build_server(
    context: Context, host: str, port: int, waker: AbstractContextManager[Wake] | None = None
) -> uvicorn.Server:
    if waker is None:
        redis_url = context.settings.redis_url
        waker = Publisher(redis_url.get_secret_value()) if redis_url else InProcessRunner(context)
    config = uvicorn.Config(
        create_app(context, waker, loopback_bind=is_loopback(host)),
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        # Longer than clients keep an idle connection, so that we never close one under them.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)
