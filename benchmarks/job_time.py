"""How close a job comes to keeping its endpoint busy.

    python -m benchmarks.job_time

The ideal is the sum of the calls' latencies over the calls allowed at once.
"""

import argparse
import os
from statistics import fmean

from benchmarks.rig import Model, seconds_taken, service, store_tickets
from tests.support.cluster import Cluster

CONCURRENCY = 32
LATENCY = (0.2, 0.8)
ROWS = 1_000
JOBS = {"All phases": {}, "Search only": {"holdout": 0, "search": {"generator": "best"}}}
SHAPES = {"Postgres, Celery": True, "SQLite, in process": False}


def run(cluster: Cluster, dataset: str, changes: dict, seed: int) -> tuple[int, float, float]:
    """The job's calls, its seconds and the ideal seconds."""
    with Model(LATENCY, seed) as model:
        search = changes.get("search", {}) | {"seed": seed}
        body = {"dataset": dataset, "llm": model.spec(CONCURRENCY), **changes, "search": search}
        job = cluster.api.run(body)
    return len(model.latencies), seconds_taken(job), sum(model.latencies) / CONCURRENCY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print("| Job | Shape | Calls | Time | Ideal | Ratio | Range |\n|---|---|---|---|---|---|---|")
    for shape, celery in SHAPES.items():
        with service(celery=celery) as cluster:
            if celery:
                cluster.worker().ready()
            dataset = store_tickets(cluster, ROWS)
            for name, changes in JOBS.items():
                runs = [run(cluster, dataset, changes, seed) for seed in seeds]
                calls, seconds, ideal = map(fmean, zip(*runs, strict=True))
                ratios = [taken / least for _, taken, least in runs]
                print(
                    f"| {name} | {shape} | {calls:,.0f} | {seconds:.1f} s | {ideal:.1f} s "
                    f"| {fmean(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |",
                    flush=True,
                )
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
