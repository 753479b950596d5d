"""What the learned ranker costs: to fit beside embedding, and to serve beside plain KNN.

    python -m benchmarks.retrieval

The pools hold made-up inputs and random embeddings, which cost the same to fit as real ones.
"""

import random
import resource
import time
from statistics import median

import numpy as np
import psutil

from app.models.embeddings import Embedder
from app.retrieval.fit import Regression
from app.settings import Settings
from benchmarks.rig import DIMENSIONS, Model, service, store_tickets
from casebook.schemas.limits import MB
from tests.support.service import ok
from tests.support.tickets import ALL_ROWS

FIT_ROWS, LABELS, EMBEDDED_ROWS = 100_000, 1_000, 2_000
SERVED_ROWS = 10_000
BATCHES = {1: 100, 16: 15, 256: 3}
"""Inputs in a request, and how many requests of that size are timed."""


def fitting() -> None:
    """Run it first, since the peak memory is the process's."""
    rng, tickets = random.Random(0), [row["text"] for row in ALL_ROWS]
    inputs = [f"{n}. {' '.join(rng.sample(tickets, 2))}" for n in range(FIT_ROWS)]
    labels = [str(n % LABELS) for n in range(FIT_ROWS)]
    vectors = np.random.default_rng(0).standard_normal((FIT_ROWS, DIMENSIONS), dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    before, started = psutil.Process().memory_info().rss, time.process_time()
    ranker = Regression(inputs, labels, vectors, np.arange(FIT_ROWS), has_labels=True).ranker()
    stored = len(ranker.to_bytes())
    fit = time.process_time() - started
    more = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before

    embedder = Embedder(Settings().embedding_model)
    embedder.embed(inputs[:8])
    started = time.process_time()
    embedder.embed(inputs[:EMBEDDED_ROWS])
    embedding = (time.process_time() - started) * FIT_ROWS / EMBEDDED_ROWS
    print(
        f"Fitting takes {fit:.0f} CPU s, {fit / embedding:.2f} of embedding's {embedding:.0f} "
        f"(scaled from {EMBEDDED_ROWS:,} rows). It needs {more / MB:.0f} MB more memory, and "
        f"stores {stored / MB:.0f} MB.\n"
    )


def serving() -> None:
    print("| Inputs | `knn-pool` | `learned-pool` | Ratio |\n|---|---|---|---|")
    with service(celery=False) as cluster, Model((0, 0)) as model:
        body = {"dataset": store_tickets(cluster, SERVED_ROWS), "llm": model.spec(8), "holdout": 0}
        job = cluster.api.run(body | {"search": {"generator": "learned-pool"}})
        path, rng = f"/v1/jobs/{job['id']}/prompts", random.Random(0)
        for size, repeats in BATCHES.items():
            taken: dict[str, list[float]] = {"knn-pool": [], "learned-pool": []}
            for _ in range(1 + repeats):
                inputs = rng.sample(ALL_ROWS, size)
                for generator in rng.sample(list(taken), 2):
                    started = time.perf_counter()
                    ok(cluster.api.post(path, json={"inputs": inputs, "generator": generator}))
                    taken[generator].append(1000 * (time.perf_counter() - started))
            # The first of each size warms up.
            knn, learned = (median(each[1:]) for each in taken.values())
            print(f"| {size} | {knn:,.1f} ms | {learned:,.1f} ms | {learned / knn:.2f} |")


if __name__ == "__main__":
    fitting()
    serving()
