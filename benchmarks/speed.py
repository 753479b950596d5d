"""This checkout's speed beside another's: processor time a call, a job's time, and many jobs.

    python -m benchmarks.speed --baseline PATH

Each runs as real processes behind its API, and both are measured by this checkout's benchmarks.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import app
from benchmarks import job_time, scale
from benchmarks.rig import Model, service, store_tickets
from tests.support.cluster import Cluster, Process

HERE = Path(__file__).parent
Figures = dict[str, float]


def processor_ms(cluster: Cluster, worker: Process, body: dict) -> float:
    """The worker's time for each call of a job, on a model that answers at once."""
    process = psutil.Process(worker.pid)
    before = sum(process.cpu_times()[:4])
    with Model((0, 0)) as model:
        cluster.api.run(body | {"llm": model.spec(job_time.CONCURRENCY)})
    return 1000 * (sum(process.cpu_times()[:4]) - before) / len(model.requests)


def over_ideal(cluster: Cluster, body: dict, seeds: int) -> float:
    runs = [job_time.run(cluster, body["dataset"], body, seed) for seed in range(seeds)]
    return sum(taken for _, taken, _ in runs) / sum(ideal for _, _, ideal in runs)


def default_job(cluster: Cluster, calls: int | None) -> dict:
    budget = {"budget": {"max_calls": calls}} if calls else {}
    return {"dataset": store_tickets(cluster, job_time.ROWS)} | budget


def on_postgres(arguments: argparse.Namespace) -> Figures:
    with service(celery=True) as cluster:
        worker, body = cluster.worker().ready(), default_job(cluster, arguments.calls)
        first, second = (processor_ms(cluster, worker, body) for _ in range(2))
        return {
            "Processor ms a call, a worker's first job": first,
            "Processor ms a call, its second": second,
            "Job time over the ideal, Postgres": over_ideal(cluster, body, arguments.seeds),
        }


def on_sqlite(arguments: argparse.Namespace) -> Figures:
    with service(celery=False) as cluster:
        body = default_job(cluster, arguments.calls)
        return {"Job time over the ideal, SQLite": over_ideal(cluster, body, arguments.seeds)}


def small_jobs(arguments: argparse.Namespace) -> Figures:
    crowd = scale.crowd(2, arguments.jobs, idle_seconds=0.5)
    return {
        f"Seconds for {arguments.jobs} small jobs on two workers": crowd.seconds,
        "Of those, succeeded": crowd.succeeded,
        "Cores busy meanwhile, %": crowd.busy,
    }


PARTS = {"postgres": on_postgres, "sqlite": on_sqlite, "crowd": small_jobs}


def measured(checkout: Path, part: str) -> Figures:
    """Runs a part in a process that takes everything but the benchmarks from the checkout."""
    environment = os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'client'}"}
    command = [sys.executable, "-m", "benchmarks.speed", *sys.argv[1:], "--child", part]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "benchmarks").symlink_to(HERE)
        output = subprocess.check_output(command, cwd=folder, env=environment)
    source, figures = json.loads(output.splitlines()[-1])
    if not Path(source).is_relative_to(checkout):
        sys.exit(f"{checkout} is no checkout of Casebook.")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", required=True, help="the other checkout's folder")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=2, help="jobs timed on each database")
    parser.add_argument("--calls", type=int, help="their budget, if not the default")
    parser.add_argument("--jobs", type=int, default=200, help="small jobs, a multiple of 10")
    parser.add_argument("--child", choices=PARTS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps([app.__file__, PARTS[arguments.child](arguments)]))
        return
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}")
    scale.print_heading("Measure", "This checkout", "Baseline", "Ratio")
    checkouts = HERE.parent.resolve(), Path(arguments.baseline).resolve()
    for part in arguments.parts:
        ours, theirs = (measured(checkout, part) for checkout in checkouts)
        for name, value in ours.items():
            ratio = value / theirs[name]
            print(f"| {name} | {value:.2f} | {theirs[name]:.2f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
