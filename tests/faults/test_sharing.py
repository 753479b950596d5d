"""Jobs share workers and endpoints, and keep to their own limits."""

import time

import pytest

from app.store import keys, queue
from tests.faults.trial import Hold, endless_job, open_job, stored_calls, until, vectors
from tests.support.mock_llm import MockLlm, Response
from tests.support.receiver import Receiver
from tests.support.service import Api, ok
from tests.support.tickets import ROWS, learner, repeats, short_job


def slow(request):
    return Response(learner(request), delay=0.02)


def test_a_large_job_yields_to_a_small_one(cluster, tickets, llm):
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
        # A job that has yielded its turn is `running` too, so none may yield here.
        slice_seconds=3600,
    )
    api, tickets, hold = cluster.api, cluster.store(ROWS, vectors()), Hold(llm, 2)
    workers = [cluster.worker(), cluster.worker()]
    cluster.serve()
    for worker in workers:
        worker.ready()
    body = short_job(llm, dataset=tickets) | {"llm": {"endpoint": "team"}}

    capped = [api.submit(body) for _ in range(4)]

    with MockLlm(learner) as other:
        elsewhere = api.run(short_job(other, dataset=tickets))["id"]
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


@pytest.fixture(params=["one process", "workers"])
def either_shape(request, new_cluster, postgres, redis_server):
    """A cluster with two slots, and what starts the process that runs its jobs."""
    shared = request.param == "workers"
    urls = {"database_url": postgres.new_database(), "redis_url": redis_server.new_url()}
    cluster = new_cluster(worker_slots=2, slice_seconds=0.5, **urls if shared else {})
    cluster.settings["allowed_llm_hosts"] = "127.0.0.1"
    if shared:
        cluster.serve()
    return cluster, cluster.worker if shared else cluster.serve


@pytest.mark.parametrize("cancels", [False, True])
def test_calls_that_hang_keep_no_other_tenant_waiting(either_shape, llm, cancels):
    cluster, start = either_shape
    ours, theirs = (Api(cluster.url, keys.create(cluster.context.db, t)) for t in ("a", "b"))
    our_rows, their_rows = (cluster.store(ROWS, vectors(), tenant) for tenant in ("a", "b"))
    start()
    hold = Hold(llm, 0)
    stuck = [ours.submit(open_job(llm, our_rows, llm={"timeout": 3600})) for _ in range(2)]
    hold.reached(2)
    for job_id in stuck if cancels else ():
        ok(ours.post(f"/v1/jobs/{job_id}/cancel"))

    with MockLlm(learner) as other:
        theirs.run(short_job(other, dataset=their_rows))

    assert (len(llm.requests), [stored_calls(ours, each) for each in stuck]) == (2, [[], []])
    hold.release()
    until(lambda: all(stored_calls(ours, each) for each in stuck))


def test_a_webhook_is_sent_again_after_a_crash(either_shape, llm):
    cluster, start = either_shape
    tickets, first = cluster.store(ROWS, vectors()), start(lease_seconds=1)
    with Receiver(None) as receiver:
        job_id = cluster.api.submit(short_job(llm, dataset=tickets, webhook=receiver.spec))
        until(lambda: receiver.received)
        first.end()
        start()
        until(lambda: len(receiver.received) == 2)

    assert receiver.received[0] == receiver.received[1]
    assert receiver.received[1][1]["data"]["id"] == job_id
