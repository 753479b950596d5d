"""A quiet tenant's `/prompts` beside each kind of noisy neighbour, as ratios to an idle service.

    python -m benchmarks.neighbours [--celery] [NAME...]

The quiet tenant is a process of its own. It asks for one retrieval prompt at a time.
"""

import argparse
import asyncio
import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from app.store import keys
from benchmarks.rig import numbered_tickets, service, store_tickets
from casebook.schemas.limits import MB
from tests.support.cluster import Cluster
from tests.support.mock_llm import MockLlm, Response
from tests.support.servers import wait_until
from tests.support.service import Api, ok
from tests.support.tickets import ALL_ROWS, LABELS

SECONDS = 8
"""A neighbour whose work is shorter does it again until this has passed."""
INPUT = {"text": ALL_ROWS[0]["text"]}
JSON = {"Content-Type": "application/json"}

Noise = Callable[[], str | None]
"""Does the neighbour's work once, and may say what came of it."""


def ask(url: str, key: str, job: str, done: Path) -> list[float]:
    taken = []
    with Api(url, key) as api:
        while not done.exists():
            started = time.perf_counter()
            ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": [INPUT]}))
            taken.append(time.perf_counter() - started)
            time.sleep(0.02)
    return taken


def at_once(count: int, work: Callable[[], object]) -> list:
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda _: work(), range(count)))


class Tenant:
    """Each public method sets up one kind of noise."""

    def __init__(self, cluster: Cluster, llm: MockLlm, name: str) -> None:
        self.cluster, self.llm, self.name = cluster, llm, name
        self.key = keys.create(cluster.context.db, name)
        self.api = Api(cluster.url, self.key)
        self.api.timeout = 600

    def _body(self, dataset: object, generator: str = "best", **llm: object) -> dict:
        return {
            "dataset": dataset,
            "llm": llm or {"base_url": self.llm.url, "model": "mock"},
            "search": {"generator": generator, "candidates": [list(range(5))]},
            "validation": 5,
            "holdout": 0,
            "budget": {"max_calls": 20},
        }

    def _tickets(self, count: int = 320) -> str:
        return store_tickets(self.cluster, count, self.name)

    def _hanging(self) -> str:
        llm = {"base_url": self.llm.url, "model": "hangs", "timeout": 3600}
        return self.api.submit(self._body(self._tickets(), **llm))

    def _upload(self, content: bytes) -> str:
        return ok(self.api.post("/v1/datasets", files={"file": ("rows.jsonl", content)}))["id"]

    def bad_rows(self) -> Noise:
        body = b'{"rows":[' + b"0," * (4 * MB) + b"0]}"
        return lambda: f"{self.api.post('/v1/datasets', content=body, headers=JSON).status_code}"

    def embedding_short_rows(self, repeats: int = 1, count: int = 20_000) -> Noise:
        # A text that the tenant has stored already would not be embedded.
        rows = [row | {"text": row["text"] * repeats + "!"} for row in numbered_tickets(count)]
        job = self.api.submit(self._body(self.api.upload(rows), "knn-pool"))
        wait_until(lambda: self.api.job(job)["progress"]["rows_embedded"], 300)
        return lambda: time.sleep(SECONDS) or self.api.job(job)["phase"]

    def embedding_long_rows(self) -> Noise:
        return self.embedding_short_rows(repeats=30, count=3000)

    def cold_job(self) -> Noise:
        """The API is restarted, so that it has not read the pool."""
        job = self.api.run(self._body(self._tickets(100_000), "knn-pool"))["id"]
        self.cluster.processes[0].end()
        self.cluster.processes[0] = self.cluster.serve()
        self.cluster.processes.pop()
        path, body = f"/v1/jobs/{job}/prompts", {"inputs": [INPUT]}
        return lambda: f"{len(at_once(45, lambda: ok(self.api.post(path, json=body))))} answered"

    def hanging_calls(self) -> Noise:
        for _ in range(8):
            self._hanging()
        wait_until(lambda: sum(each.body["model"] == "hangs" for each in self.llm.requests) >= 8)
        other = Tenant(self.cluster, self.llm, "waiting")
        body, waits = other._body(other._tickets()), []

        def noise() -> str:
            started = time.monotonic()
            other.api.run(body)
            waits.append(time.monotonic() - started)
            time.sleep(SECONDS)
            return f"another tenant's job ended after {waits[0]:.0f} s"

        return noise

    def long_prompts(self) -> Noise:
        rows = [row | {"text": row["text"] + " long" * 10_000} for row in numbered_tickets(45)]
        search = {"generator": "best", "candidates": [list(range(32))]}
        job = self.api.run(self._body(rows) | {"search": search})["id"]

        def noise() -> str:
            asked = {"inputs": [INPUT] * 256}
            with self.api.stream("POST", f"/v1/jobs/{job}/prompts", json=asked) as reply:
                return f"{sum(map(len, reply.iter_raw())) / MB:.0f} MB sent"

        return noise

    def upload_run_delete(self) -> Noise:
        content = large_file()

        def noise() -> str:
            for _ in range(14):
                dataset = self._upload(content)
                ok(self.api.delete(f"/v1/jobs/{self.api.run(self._body(dataset))['id']}"))
                ok(self.api.delete(f"/v1/datasets/{dataset}"))
            time.sleep(3)
            return "14 times"

        return noise

    def long_polls(self) -> Noise:
        request = (
            f"GET /v1/jobs/{self._hanging()}?wait={SECONDS} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self.key}\r\n\r\n"
        )

        async def poll() -> bool:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.cluster.port)
            writer.write(request.encode())
            status = await reader.readline()
            writer.close()
            return b"200" in status

        async def polls() -> str:
            return f"{sum(await asyncio.gather(*(poll() for _ in range(1000))))} answered"

        return lambda: asyncio.run(polls())

    def predictions(self) -> Noise:
        job = self.api.run(self._body(self._tickets(), endpoint="limited"))["id"]
        path, body = f"/v1/jobs/{job}/predictions", {"inputs": [INPUT] * 5}

        def noise() -> str:
            self.llm.requests.clear()
            at_once(20, lambda: ok(self.api.post(path, json=body)))
            times = [each.time for each in self.llm.requests]
            return f"{60 * (len(times) - 1) / (times[-1] - times[0]):.0f} calls a minute"

        return noise

    def uploads(self) -> Noise:
        content = large_file()
        return lambda: f"{len(at_once(6, lambda: self._upload(content)))} stored"


def large_file() -> bytes:
    """90 MB. The bulk is in a note, since embedding has neighbours of its own."""
    rows = (row | {"notes": "long " * 18_000} for row in numbered_tickets(1000))
    return "\n".join(map(json.dumps, rows)).encode()


@contextmanager
def memory_of(pid: int) -> Iterator[list[float]]:
    """Samples, in MB, of a process and its children."""
    process, stop, samples = psutil.Process(pid), threading.Event(), []

    def sample() -> None:
        try:
            family = [process, *process.children(recursive=True)]
            samples.append(sum(each.memory_info().rss for each in family) / MB)
        except psutil.NoSuchProcess:
            sample()

    def watch() -> None:
        while not stop.wait(0.1):
            sample()

    sample()
    threading.Thread(target=watch, daemon=True).start()
    yield samples
    stop.set()


def measure(quiet: Tenant, job: str, asker: ProcessPoolExecutor, noise: Noise) -> tuple:
    done = quiet.cluster.folder / "done"
    done.unlink(missing_ok=True)
    with memory_of(quiet.cluster.processes[0].pid) as memory:
        taken, started = asker.submit(ask, quiet.cluster.url, quiet.key, job, done), time.time()
        outcome = noise()
        while time.time() - started < SECONDS:
            noise()
        done.touch()
    return np.percentile(taken.result(), [50, 99, 100]), np.array(memory) - memory[0], outcome


def main() -> None:
    every = [name for name in vars(Tenant) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=every)
    parser.add_argument("--celery", action="store_true", help="With Postgres, Redis and a worker")
    args = parser.parse_args()

    def model(request):
        return Response(LABELS[0], hang=request.body["model"] == "hangs")

    print(
        "| Neighbour | p50 | p99 | Longest | Peak memory | Left | Outcome | Idle |\n"
        + "|---" * 8
        + "|"
    )
    with MockLlm(model) as llm, ProcessPoolExecutor(1, get_context("spawn")) as asker:
        limited = {"base_url": llm.url, "model": "mock", "requests_per_minute": 600}
        settings = {"allowed_llm_hosts": "127.0.0.1", "endpoints": {"limited": limited}}
        with service(celery=args.celery, **settings) as cluster:
            if args.celery:
                cluster.worker().ready()
            quiet = Tenant(cluster, llm, "quiet")
            job = quiet.api.run(quiet._body(quiet._tickets(), "knn-pool"))["id"]
            measure(quiet, job, asker, lambda: time.sleep(SECONDS))
            for name in args.names:
                idle, *_ = measure(quiet, job, asker, lambda: time.sleep(SECONDS))
                noisy = Tenant(cluster, llm, name)
                noise = getattr(noisy, name)()
                ok(quiet.api.post(f"/v1/jobs/{job}/prompts", json={"inputs": [INPUT]}))
                times, memory, outcome = measure(quiet, job, asker, noise)
                p50, p99, _ = times / idle
                print(
                    f"| {name} | {p50:.1f} | {p99:.1f} | {times[2]:.2f} s | {memory.max():+.0f} MB "
                    f"| {memory[-1]:+.0f} MB | {outcome} "
                    f"| {1000 * idle[0]:.0f} / {1000 * idle[1]:.0f} ms |",
                    flush=True,
                )
                for each in noisy.api.every("/v1/jobs"):
                    ok(noisy.api.delete(f"/v1/jobs/{each['id']}"))
                time.sleep(3)


if __name__ == "__main__":
    main()
