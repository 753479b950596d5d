"""Many jobs on workers that get killed, polling under that load, and larger jobs.

    python -m benchmarks.scale [crowd] [growth]

Everything shares this machine: the API, the workers, Postgres, Redis and the mock model.
"""

import argparse
import os
import random
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from app.store import jobs, keys
from benchmarks.rig import (
    DIMENSIONS,
    Model,
    numbered_tickets,
    seconds_taken,
    service,
    store_tickets,
)
from tests.support.cluster import Cluster, Process
from tests.support.service import Api

MB = 1024 * 1024
TENANTS = 10
KILLS = 3
LEASE_SECONDS = 5
SMALL_JOB = {"validation": 10, "holdout": 5, "budget": {"max_calls": 60}}
POLLS_A_SECOND = 20
IDLE_SECONDS = 10
SIZES = [(1_000, 10_000), (10_000, 10_000), (1_000, 100_000)]
"""Calls and pool rows."""

_OLDEST_TRANSACTION = (
    "SELECT count(*), coalesce(extract(epoch from max(clock_timestamp() - xact_start)), 0) "
    "FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
)


def poll(url: str, key: str, job_id: str, done: Path) -> list[float]:
    """Milliseconds for each read of a job. Run it in a process apart from the mock's threads."""
    taken = []
    with Api(url, key) as api:
        while not done.exists():
            start = time.perf_counter()
            api.job(job_id)
            taken.append(1000 * (time.perf_counter() - start))
            time.sleep(1 / POLLS_A_SECOND)
    return taken


def percentiles(taken: list[float]) -> str:
    return " / ".join(f"{value:.1f}" for value in np.percentile(taken, [50, 99]))


def drain(cluster: Cluster, model: Model, workers: list[Process], calls: int) -> tuple[int, float]:
    """Kill and replace workers at random points until no job is left.

    Returns the most database connections and the oldest transaction seen on the way.
    """
    rng, db, seen = random.Random(len(workers)), cluster.context.db, []
    kill_at = sorted(rng.uniform(0.1, 0.8) * calls for _ in range(KILLS))
    while any(row["status"] in ("queued", "running") for row in jobs.totals(db)):
        if kill_at and len(model.requests) > kill_at[0]:
            del kill_at[0]
            workers.pop(rng.randrange(len(workers))).end()
            workers.append(cluster.worker())
        with db.reading() as connection:
            seen.append(connection.exec_driver_sql(_OLDEST_TRANSACTION).one())
        time.sleep(0.25)
    return max(count for count, _ in seen), float(max(age for _, age in seen))


def crowd(worker_count: int, job_count: int) -> str:
    settings = {"lease_seconds": LEASE_SECONDS, "allowed_llm_hosts": "127.0.0.1"}
    with (
        service(celery=True, **settings) as cluster,
        Model((0.2, 0.8)) as model,
        ProcessPoolExecutor(1, get_context("spawn")) as poller,
        ThreadPoolExecutor(TENANTS) as long_polls,
    ):
        submitted = []
        for tenant in map(str, range(TENANTS)):
            api = Api(cluster.url, key := keys.create(cluster.context.db, tenant))
            body = {"dataset": store_tickets(cluster, 300, tenant), "llm": model.spec(8)}
            ids = [api.submit(body | SMALL_JOB) for _ in range(job_count // TENANTS)]
            submitted += [(api, job_id) for job_id in ids]
            long_polls.submit(api.get, f"/v1/jobs/{ids[-1]}?wait=140")
        done = cluster.folder / "done"
        polling = (poll, cluster.url, key, ids[0], done)

        start, _ = time.monotonic(), psutil.cpu_percent()
        loaded = poller.submit(*polling)
        workers = [cluster.worker() for _ in range(worker_count)]
        calls = job_count * SMALL_JOB["budget"]["max_calls"]
        connections, oldest = drain(cluster, model, workers, calls)
        seconds, busy = time.monotonic() - start, psutil.cpu_percent()
        done.touch()
        under_load = percentiles(loaded.result())

        done.unlink()
        idle = poller.submit(*polling)
        time.sleep(IDLE_SECONDS)
        done.touch()
        succeeded = sum(api.job(job_id)["status"] == "succeeded" for api, job_id in submitted)
        with cluster.context.db.reading() as connection:
            stored = connection.exec_driver_sql("SELECT count(*) FROM calls").scalar_one()
        return (
            f"| {worker_count} | {succeeded} "
            f"| {seconds:.0f} s | {stored / seconds:.0f} | {busy:.0f}% "
            f"| {len(model.requests) - stored} of {len(model.requests):,} "
            f"| {percentiles(idle.result())} | {under_load} | {connections} | {oldest:.2f} s |"
        )


def pool_bytes(rows: int) -> int:
    """One copy of the rows and of their embeddings."""
    held = sum(
        sys.getsizeof(row) + sum(map(sys.getsizeof, row.values())) for row in numbered_tickets(rows)
    )
    return held + 4 * DIMENSIONS * rows


def growth(cluster: Cluster, calls: int, rows: int) -> str:
    dataset, worker = store_tickets(cluster, rows), cluster.worker().ready()
    process = psutil.Process(worker.pid)
    before = sum(process.cpu_times()[:2])
    with Model((0, 0)) as model:
        body = {"dataset": dataset, "llm": model.spec(32), "budget": {"max_calls": calls}}
        job = cluster.api.run(body)
    made, processor = job["usage"]["calls"], sum(process.cpu_times()[:2]) - before
    status = Path(f"/proc/{worker.pid}/status").read_text()
    peak, own = 1024 * int(re.findall(r"VmHWM:\s+(\d+)", status)[0]), pool_bytes(rows)
    worker.end()
    return (
        f"| {made:,} | {rows:,} | {1000 * seconds_taken(job) / made:.1f} ms "
        f"| {1000 * processor / made:.1f} ms | {peak / MB:.0f} MB | {(peak - own) / MB:.0f} MB |"
    )


def print_heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["crowd", "growth"])
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4])
    arguments = parser.parse_args()
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}")
    if "crowd" in arguments.parts:
        print_heading(
            *("Workers", "Succeeded", "Time", "Replies a second", "Cores busy", "Calls lost"),
            *("Poll, idle", "Poll, loaded", "Connections", "Oldest transaction"),
        )
        for workers in arguments.workers:
            print(crowd(workers, arguments.jobs), flush=True)
    if "growth" in arguments.parts:
        print_heading(
            "Calls", "Pool", "Time a call", "Processor a call", "Peak memory", "Without the pool"
        )
        with service(celery=True) as cluster:
            for calls, rows in SIZES:
                print(growth(cluster, calls, rows), flush=True)


if __name__ == "__main__":
    main()
