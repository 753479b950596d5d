"""Prometheus metrics. Job figures come from the database, so workers need no port of their own."""

from collections.abc import Iterator
from http import HTTPMethod
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import Scope

from app.store import jobs, queue
from app.store.database import Database
from casebook.schemas.job import Status


class Metrics(Collector):
    def __init__(self, db: Database) -> None:
        self._db = db
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._requests = Histogram(
            "casebook_http_request_seconds",
            "Time to answer a request",
            ["method", "route", "status"],
            registry=self._registry,
        )

    def observe(self, scope: Scope, status: int, seconds: float) -> None:
        """Records a request's duration.

        Labels take only our own values, so callers cannot make them multiply.
        """
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._requests.labels(method, route, status).observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        totals = {row["status"]: row for row in jobs.totals(self._db)}
        by_status = GaugeMetricFamily("casebook_jobs", "Stored jobs", labels=["status"])
        for status in get_args(Status):
            by_status.add_metric([status], totals[status]["jobs"] if status in totals else 0)
        yield by_status
        for name in ("calls", "tokens"):
            spent = sum(int(row[name]) for row in totals.values())
            yield GaugeMetricFamily(f"casebook_model_{name}", f"The {name} of stored jobs", spent)
        yield GaugeMetricFamily(
            "casebook_queue_wait_seconds",
            "How long the oldest due job has had no worker",
            queue.longest_wait(self._db) or 0,
        )

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
