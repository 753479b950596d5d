"""How long a `predict` job takes beside its endpoint's limit, and how it grows with its rows.

    python -m benchmarks.backlog

Every row differs and goes to the model, with retrieved examples and real embeddings. A job is
timed from its request to the last byte of its output, after a small one has loaded the embedding
model. Memory is the peak of the service's processes together, without the database.
"""

import argparse
import os
import threading
import time
from typing import NamedTuple

import psutil

from benchmarks.revising import SHAPES, timed
from benchmarks.rig import Model, numbered_tickets, service
from casebook.schemas.limits import MB
from tests.support.cluster import Cluster

CONCURRENCY = 32
POOL_ROWS = 300


class Measured(NamedTuple):
    seconds: float
    limit: float
    """The seconds that the endpoint needs, with every slot always in use."""
    megabytes: float


class PeakMemory(threading.Thread):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(daemon=True)
        self._processes = [psutil.Process(each.pid) for each in cluster.processes]
        self._ended = threading.Event()
        self._most = 0

    def run(self) -> None:
        while True:
            self._most = max(self._most, sum(each.memory_info().rss for each in self._processes))
            if self._ended.wait(0.1):
                return

    def end(self) -> float:
        self._ended.set()
        self.join()
        return self._most / MB


def measure(shape: str, count: int, latency: tuple[float, float]) -> Measured:
    """Runs one job in new processes."""
    rows = numbered_tickets(POOL_ROWS + count)
    pool, backlog = rows[:POOL_ROWS], [{"text": row["text"]} for row in rows[POOL_ROWS:]]
    with Model(latency) as model, service(celery=shape == "postgres") as cluster:
        if shape == "postgres":
            cluster.worker().ready()
        api, search = cluster.api, {"generator": "learned-pool", "shots": 5}
        body = {"dataset": pool, "llm": model.spec(CONCURRENCY), "holdout": 0, "search": search}
        first = api.run(body)["id"]
        api.run({"predict": first, "dataset": backlog[:CONCURRENCY]})
        dataset = api.upload(backlog)
        model.latencies.clear()
        (memory := PeakMemory(cluster)).start()
        started = time.perf_counter()
        job, _ = timed(api, {"predict": first, "dataset": dataset})
        with api.stream("GET", f"/v1/jobs/{job['id']}/output?format=jsonl") as reply:
            answered = sum(line.endswith('"error":null}') for line in reply.iter_lines())
        seconds, megabytes = time.perf_counter() - started, memory.end()
    assert answered == len(model.latencies) == count
    return Measured(seconds, sum(model.latencies) / CONCURRENCY, megabytes)


def pace(shapes: list[str], count: int) -> None:
    print("| Shape | Rows | Job | The endpoint's limit | Ratio |\n|---|---|---|---|---|")
    for shape in shapes:
        seconds, limit, _ = measure(shape, count, (0.2, 0.8))
        figures = f"{seconds:.1f} s | {limit:.1f} s | {seconds / limit:.2f}"
        print(f"| {SHAPES[shape]} | {count:,} | {figures} |", flush=True)


def growth(shapes: list[str], count: int) -> None:
    print("| Shape | Rows | Time | Ratio | Memory | Ratio |\n|---|---|---|---|---|---|")
    for shape in shapes:
        few, many = (measure(shape, rows, (0, 0)) for rows in (count, 10 * count))
        print(
            f"| {SHAPES[shape]} | {count:,} and {10 * count:,} "
            f"| {few.seconds:.1f} and {many.seconds:.1f} s | {many.seconds / few.seconds:.1f} "
            f"| {few.megabytes:,.0f} and {many.megabytes:,.0f} MB "
            f"| {many.megabytes / few.megabytes:.2f} |",
            flush=True,
        )


PARTS = {"pace": pace, "growth": growth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="`growth` also runs ten times it")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    given = parser.parse_args()
    for part in given.parts:
        PARTS[part](given.shapes, given.rows)
        print()
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
