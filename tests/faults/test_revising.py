"""A worker dies in the middle of a revision."""

import signal

import numpy as np
import pytest
from sqlalchemy import insert, select, text

from app.pools.loading import load_pool
from app.store import jobs
from app.store.tables import embedding_blocks, embedding_digests, rankers
from tests.faults.trial import SOON_LOST, until
from tests.support.corrections import relabelled
from tests.support.tickets import ALL_ROWS, least_job

WAITING = text("SELECT count(*) FROM pg_locks WHERE NOT granted")


@pytest.mark.parametrize("step", ["vectors", "ranker"])
def test_after_sigkill_another_worker_ends_the_revision_with_no_call(cluster, llm, step):
    api, db, rows = cluster.api, cluster.context.db, ALL_ROWS[:300]
    rows = [row | {"text": f"{row['text']} ({step})"} for row in rows]
    vectors = np.random.default_rng(0).standard_normal((len(rows), 16), dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    dataset, doomed = cluster.store(rows, vectors), cluster.worker(**SOON_LOST)
    first = api.run(least_job(llm, dataset=dataset))["id"]
    corrected = api.upload([*map(relabelled, rows[1:4]), *rows[4:]][::-1])
    body, calls = {"revise": first, "dataset": corrected}, len(llm.requests)

    # The worker waits for this transaction: at its second block of vectors, or at its ranker.
    with db.reading() as obstacle, db.reading() as watcher:
        obstacle.exec_driver_sql("BEGIN")
        if step == "vectors":
            name = select(embedding_blocks.c.recipe).filter_by(dataset_id=dataset)
            key = {"dataset_id": corrected, "recipe": obstacle.scalar(name), "block": 1}
            obstacle.execute(insert(embedding_digests).values(**key, digests=b""))
        else:
            obstacle.exec_driver_sql(f"LOCK TABLE {rankers.name} IN SHARE MODE")
        job_id = api.submit(body)
        until(lambda: watcher.scalar(WAITING))
        doomed.end(signal.SIGKILL)
        stored = select(embedding_blocks.c.block).filter_by(dataset_id=corrected)
        assert len(watcher.scalars(stored).all()) == (1 if step == "vectors" else 2)
        obstacle.rollback()
    cluster.worker()

    job = api.wait(job_id)
    assert (job["usage"]["calls"], len(llm.requests)) == (0, calls)
    assert cluster.stored(job_id)["epoch"] >= 2
    assert api.result(job_id) == api.result(api.run(body)["id"])
    plan = jobs.inputs(db, job_id).plan.pool
    pool = load_pool(db, jobs.get(db, "default", job_id), plan)
    assert np.array_equal(pool.vectors, vectors[:0:-1])
