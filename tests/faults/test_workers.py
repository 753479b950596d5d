"""A worker dies, freezes or is stopped in the middle of a job."""

import json
import signal

import pytest
from sqlalchemy import update

from app.engine.scheduling.slice import MOST_CRASHES
from app.settings import Settings
from app.store.tables import checkpoints
from tests.faults.trial import (
    CONCURRENCY,
    MIDWAY,
    SOON_LOST,
    Hold,
    assert_same_while_the_budget_lasted,
    break_after,
    lost_calls,
    open_job,
    outcome,
    roomy_job,
    stored_calls,
    until,
)
from tests.support.cluster import PATIENCE
from tests.support.mock_llm import MockLlm, Response
from tests.support.service import ok
from tests.support.tickets import learner, repeats


def test_after_sigkill_another_worker_repeats_only_the_calls_in_flight(cluster, tickets, llm):
    api, hold, doomed = cluster.api, Hold(llm), cluster.worker(**SOON_LOST)
    job_id = api.submit(open_job(llm, tickets))
    hold.reached()

    doomed.end(signal.SIGKILL)
    in_flight, stored = lost_calls(api, job_id), stored_calls(api, job_id)
    hold.release()
    cluster.worker()

    job = api.wait(job_id)
    assert 0 < repeats(llm) <= in_flight == lost_calls(api, job_id) <= CONCURRENCY
    assert stored_calls(api, job_id)[: len(stored)] == stored
    assert len(llm.requests) <= job["usage"]["calls"] <= job["spec"]["budget"]["max_calls"]
    assert_same_while_the_budget_lasted(api, job_id, api.run(open_job(llm, tickets))["id"])


def test_by_default_a_dead_workers_job_is_requeued_within_30_seconds():
    settings = Settings()
    assert settings.lease_seconds + settings.sweep_seconds <= 30


def test_a_worker_that_wakes_after_its_lease_can_write_nothing(undisturbed, cluster, tickets, llm):
    api, first, sleeper = cluster.api, Hold(llm), cluster.worker(**SOON_LOST)
    job_id = api.submit(roomy_job(llm, tickets))
    first.reached()
    sleeper.send_signal(signal.SIGSTOP)
    second = Hold(llm, 2 * MIDWAY)
    first.release()
    cluster.worker()
    second.reached()

    sleeper.send_signal(signal.SIGCONT)
    sleeper.logged("The job has another worker now")
    second.release()

    assert outcome(api, job_id) == undisturbed
    assert repeats(llm) <= lost_calls(api, job_id) <= CONCURRENCY
    assert cluster.stored(job_id)["epoch"] == 2
    assert sleeper.poll() is None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_stopped_worker_hands_its_job_back(undisturbed, cluster, tickets, llm, number):
    api, hold, worker = cluster.api, Hold(llm), cluster.worker()
    job_id = api.submit(roomy_job(llm, tickets))
    hold.reached()

    worker.send_signal(number)
    worker.logged("Stopping")
    hold.release()

    assert worker.wait(PATIENCE) == 0
    assert (cluster.stored(job_id)["lease_until"], api.job(job_id)["status"]) == (None, "running")
    cluster.worker()
    assert outcome(api, job_id) == undisturbed
    assert repeats(llm) == lost_calls(api, job_id) == 0


def test_a_hanging_call_does_not_keep_a_stopped_worker(cluster, tickets, llm):
    break_after(llm, 0, lambda request: Response(hang=True))
    worker = cluster.worker(shutdown_seconds=0.1)
    job_id = cluster.api.submit(open_job(llm, tickets, llm={"timeout": 3600}))
    until(lambda: llm.in_flight)

    assert worker.end(signal.SIGTERM) == 0

    assert cluster.stored(job_id)["lease_until"] is None
    assert lost_calls(cluster.api, job_id) == 1


def test_a_second_ctrl_c_ends_a_worker_at_once(cluster, tickets, llm):
    hold, worker = Hold(llm, 0), cluster.worker(shutdown_seconds=3600)
    cluster.api.submit(open_job(llm, tickets))
    hold.reached()
    worker.send_signal(signal.SIGINT)

    assert worker.logged("Stopping").end(signal.SIGINT) == -signal.SIGINT


def test_a_job_that_kills_every_worker_fails_and_its_neighbour_survives(
    undisturbed, cluster, tickets, llm
):
    api, hold = cluster.api, Hold(llm)
    workers = [cluster.worker(lease_seconds=2)]

    def kill_the_worker(request):
        workers[-1].kill()
        return Response(drop=True)

    def is_over():
        if workers[-1].poll() is not None:
            workers.append(cluster.worker(lease_seconds=2))
        # The neighbour gets no reply at first, so that it falls under suspicion too.
        if len(workers) > 2:
            hold.release()
        return api.job(guilty)["status"] == "failed"

    innocent = api.submit(roomy_job(llm, tickets))
    hold.reached()
    with MockLlm(kill_the_worker) as poison:
        guilty = api.submit(open_job(poison, tickets))
        until(is_over)

    assert api.job(guilty)["error"]["code"] == "job_crashed"
    assert len(poison.requests) <= MOST_CRASHES
    assert outcome(api, innocent) == undisturbed


def test_a_job_that_always_raises_fails_and_its_worker_logs_why(cluster, tickets, llm):
    api = cluster.api
    job_id = api.submit(open_job(llm, tickets))
    broken = {"budget": 1, "trials_told": 0, "strategy": {"strategy": "case", "version": 2}}
    with cluster.context.db.writing() as connection:
        connection.execute(update(checkpoints).values(state=broken))
    worker = cluster.worker()

    assert api.wait(job_id, "failed")["error"]["code"] == "job_crashed"

    lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
    crashes = [line for line in lines if line["level"] == "ERROR"]
    assert [line["job_id"] for line in crashes] == [job_id] * MOST_CRASHES
    assert "Traceback" in crashes[0]["exc_info"]
    assert api.run(open_job(llm, tickets))["error"] is None


def test_a_job_that_is_deleted_mid_run_stops_calling_and_frees_its_slot(cluster, tickets, llm):
    api, hold, worker = cluster.api, Hold(llm), cluster.worker(worker_slots=1)
    job_id = api.submit(roomy_job(llm, tickets))
    hold.reached()

    ok(api.delete(f"/v1/jobs/{job_id}"))

    with MockLlm(learner) as other:
        api.run(open_job(other, tickets))
    hold.release()
    assert len(llm.requests) <= MIDWAY + CONCURRENCY
    assert api.get(f"/v1/jobs/{job_id}").status_code == 404
    assert '"ERROR"' not in worker.log.read_text()
