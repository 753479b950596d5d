"""How long a revision takes, beside preparing the same rows anew.

    python -m benchmarks.revising

Both are timed from the request to the job's end, with real embeddings and the model loaded.
Preparing anew is a job that only embeds the rows and fits their ranker. It is another tenant's,
so that it finds no stored vector.
"""

import argparse
import os
import time

from app.store import keys
from benchmarks.rig import Model, numbered_tickets, service
from tests.support.corrections import relabelled
from tests.support.service import Api, ok

SHAPES = {"postgres": "Postgres, Celery", "sqlite": "SQLite, in process"}


def corrected(rows: list[dict], changes: int) -> list[dict]:
    """A third each of the changes are fixed, removed and added rows. Every row's number moves."""
    third = changes // 3
    added = numbered_tickets(len(rows) + changes - 2 * third)[len(rows) :]
    return [*added, *map(relabelled, rows[:third]), *rows[2 * third :]]


def preparing(model: Model, dataset: str) -> dict:
    search = {"generator": "learned-pool"}
    return {"dataset": dataset, "llm": model.spec(1), "holdout": 0, "search": search}


def timed(api: Api, body: dict) -> tuple[dict, float]:
    started = time.perf_counter()
    job = ok(api.post("/v1/jobs", json=body))
    while job["status"] in ("queued", "running"):
        job = ok(api.get(f"/v1/jobs/{job['id']}", params={"wait": 60}))
    assert job["status"] == "succeeded", job["error"]
    return job, time.perf_counter() - started


def measure(shape: str, count: int, changes: int) -> tuple[float, float]:
    """The seconds to prepare the corrected rows anew, and to revise."""
    rows = numbered_tickets(count)
    with (
        Model((0, 0)) as model,
        service(celery=shape == "postgres", allowed_llm_hosts=f"127.0.0.1:{model.port}") as cluster,
    ):
        if shape == "postgres":
            cluster.worker().ready()
        ours, other = (Api(cluster.url, keys.create(cluster.context.db, name)) for name in "ab")
        first, _ = timed(ours, preparing(model, ours.upload(rows)))
        new = corrected(rows, changes)
        revision, revising = timed(ours, {"revise": first["id"], "dataset": ours.upload(new)})
        _, anew = timed(other, preparing(model, other.upload(new)))
    counted = revision["spec"]["changes"]
    assert counted["added"] + counted["fixed"] + counted["removed"] == changes
    return anew, revising


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--changes", type=int, default=50)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    given = parser.parse_args()
    print("| Shape | Rows | Changed | Anew | Revised | Ratio |\n|---|---|---|---|---|---|")
    for shape in given.shapes:
        anew, revising = measure(shape, given.rows, given.changes)
        print(
            f"| {SHAPES[shape]} | {given.rows:,} | {given.changes:,} | {anew:.1f} s "
            f"| {revising:.1f} s | {revising / anew:.2f} |",
            flush=True,
        )
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
