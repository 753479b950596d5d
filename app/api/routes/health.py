"""Liveness, readiness and metrics."""

from typing import Literal

from fastapi import Request
from fastapi.responses import PlainTextResponse

from app.api.deps import Ctx, router_for
from casebook.schemas.values import Value

router = router_for("Health")


class Health(Value):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_liveness() -> Health:
    """200 once the process can serve."""
    return Health()


@router.get("/readyz")
def check_readiness(context: Ctx) -> Health:
    """503 while the database is down. Redis is not checked: jobs are accepted without it."""
    context.db.check()
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(request: Request) -> bytes:
    """Prometheus metrics of the whole service. They name no tenant or job."""
    exposition: bytes = request.state.metrics.exposition()
    return exposition
