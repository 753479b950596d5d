"""Jobs share workers and endpoints, and keep to their own limits."""

import time

from app.store import queue
from tests.faults.trial import Hold, endless_job, open_job, until, vectors
from tests.support.mock_llm import MockLlm, Response
from tests.support.service import ok
from tests.support.tickets import ROWS, learner, repeats


def slow(request):
    return Response(learner(request), delay=0.02)


def test_a_large_job_makes_way_for_a_small_one(cluster, tickets, llm):
    api, llm.behaviour = cluster.api, slow
    cluster.worker(worker_slots=1, slice_seconds=0.1)
    large = api.submit(endless_job(llm, tickets, llm={"concurrency": 3}))
    until(lambda: llm.requests)

    with MockLlm(learner) as other:
        api.run(open_job(other, tickets))

    so_far = len(llm.requests)
    until(lambda: len(llm.requests) > so_far + 10)
    assert api.job(large)["status"] == "running"
    assert cluster.stored(large)["epoch"] > 1
    assert (llm.peak, repeats(llm)) == (3, 0)


def test_requests_per_minute_are_kept(cluster, tickets, llm):
    cluster.worker().ready()
    submitted_at = time.monotonic()

    cluster.api.submit(open_job(llm, tickets, llm={"requests_per_minute": 600}))

    until(lambda: len(llm.requests) > 15)
    assert all(each.time >= submitted_at + n / 10 for n, each in enumerate(llm.requests[:]))


def test_requests_per_minute_are_kept_from_one_slice_to_the_next(cluster, tickets, llm):
    api, hold = cluster.api, Hold(llm, 0)
    cluster.worker(lease_seconds=1, worker_slots=1)
    job_id = api.submit(open_job(llm, tickets, llm={"requests_per_minute": 30}))
    hold.reached()

    ok(api.post(f"/v1/jobs/{job_id}/pause"))
    ok(api.post(f"/v1/jobs/{job_id}/resume"))
    hold.release()

    until(lambda: len(llm.requests) > 1)
    assert cluster.stored(job_id)["epoch"] > 1
    assert llm.requests[1].time - llm.requests[0].time >= 2


def test_the_operator_caps_the_jobs_on_a_named_endpoint(new_cluster, postgres, redis_server, llm):
    named = {"base_url": llm.url, "model": "mock", "concurrency": 2, "max_jobs": 2}
    cluster = new_cluster(
        database_url=postgres.new_database(),
        redis_url=redis_server.new_url(),
        endpoints={"team": named},
    )
    api, tickets, hold = cluster.api, cluster.store(ROWS, vectors()), Hold(llm, 2)
    workers = [cluster.worker(), cluster.worker()]
    cluster.serve()
    for worker in workers:
        worker.ready()
    body = open_job(llm, tickets, budget={"max_calls": 100}) | {"llm": {"endpoint": "team"}}

    capped = [api.submit(body) for _ in range(4)]

    with MockLlm(learner) as other:
        elsewhere = api.run(open_job(other, tickets))["id"]
    hold.reached(2)
    statuses = {job_id: api.job(job_id)["status"] for job_id in capped}
    assert sorted(statuses.values()) == ["queued", "queued", "running", "running"]
    running = next(job_id for job_id in capped if statuses[job_id] == "running")
    assert queue.is_in_the_way(cluster.context.db, {"team": 2}, running)
    assert not queue.is_in_the_way(cluster.context.db, {"team": 2}, elsewhere)
    hold.release()
    for job_id in capped:
        api.wait(job_id)
    assert llm.peak <= 4
