"""What the service's benchmarks run on: real processes, made-up rows and a mock model."""

import random
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.mock_llm import MockLlm, Request, Response
from tests.support.servers import Postgres, Redis
from tests.support.tickets import ALL_ROWS, LABELS, chance, is_helpful, shown


class Model(MockLlm):
    """Answers after an even draw from `latency`, and is better for each helpful exemplar."""

    def __init__(self, latency: tuple[float, float], seed: int = 0) -> None:
        super().__init__(self._reply)
        self.latencies: list[float] = []
        self._latency = latency
        self._rng = random.Random(seed)

    def _reply(self, request: Request) -> Response:
        exemplars, query = shown(request)
        label = ALL_ROWS[int(query.partition(".")[0]) % len(ALL_ROWS)]["label"]
        if chance(exemplars, query) > 0.4 + 0.05 * sum(map(is_helpful, exemplars)):
            label = LABELS[LABELS.index(label) - 1]
        self.latencies.append(delay := self._rng.uniform(*self._latency))
        return Response(label, delay=delay)

    def spec(self, concurrency: int) -> dict[str, object]:
        return {"base_url": self.url, "model": "mock", "concurrency": concurrency}


def numbered_tickets(count: int) -> list[dict]:
    tickets = (ALL_ROWS[number % len(ALL_ROWS)] for number in range(count))
    return [row | {"text": f"{number}. {row['text']}"} for number, row in enumerate(tickets)]


@contextmanager
def service(*, celery: bool, **settings: object) -> Iterator[Cluster]:
    """The API, on Postgres and Redis with no worker yet, or on SQLite by itself."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if celery:
            settings["database_url"] = stack.enter_context(Postgres()).new_database()
            settings["redis_url"] = stack.enter_context(Redis()).new_url()
        cluster = stack.enter_context(Cluster(folder, **settings))
        cluster.serve()
        yield cluster
