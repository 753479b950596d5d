"""The model's endpoint fails mid-job, or the job's owner stops it."""

import threading
import time

import pytest

from tests.faults.trial import (
    CONCURRENCY,
    KEY,
    MIDWAY,
    Hold,
    break_after,
    lost_calls,
    open_job,
    outcome,
    roomy_job,
    stored_calls,
    until,
)
from tests.support.mock_llm import Response, error
from tests.support.service import ok
from tests.support.tickets import learner, repeats, shown


@pytest.fixture(scope="module")
def worker(undisturbed, shared_cluster):
    process = shared_cluster.worker(backoff_seconds=0.002)
    yield process
    process.end()


@pytest.fixture
def api(worker, cluster):
    return cluster.api


def resume(api, job_id, **changes):
    ok(api.post(f"/v1/jobs/{job_id}/resume", json=changes))


def test_an_endpoint_that_goes_away_costs_only_the_calls_in_flight(undisturbed, api, tickets, llm):
    hold = Hold(llm)
    job_id = api.submit(roomy_job(llm, tickets))
    hold.reached()

    llm.stop()

    assert api.wait(job_id, "paused")["error"]["code"] == "endpoint_unavailable"
    hold.release()
    llm.start()
    resume(api, job_id)
    assert outcome(api, job_id) == undisturbed
    assert lost_calls(api, job_id) <= CONCURRENCY


@pytest.mark.parametrize(
    ("answer", "code", "most_billed"),
    [
        (error(500, "Broken"), "endpoint_unavailable", CONCURRENCY + 16),
        (error(429, "Slow down"), "rate_limited", 0),
        (error(404, "The model was retired"), "endpoint_refused", 0),
        (error(429, "Pay up", type="insufficient_quota"), "out_of_credit", 0),
        (error(429, "Not today", {"Retry-After": "86400"}), "rate_limited", 0),
    ],
    ids=["500", "429", "404", "no credit", "a day's wait"],
)
def test_a_lasting_fault_pauses_the_job_cheaply_and_changes_no_decision(
    undisturbed, api, tickets, llm, answer, code, most_billed
):
    break_after(llm, MIDWAY, lambda request: answer)

    job = api.run(roomy_job(llm, tickets), "paused")

    assert job["error"]["code"] == code
    assert answer.body["error"]["message"] in job["error"]["message"]
    assert lost_calls(api, job["id"]) <= most_billed
    llm.behaviour = learner
    resume(api, job["id"])
    assert outcome(api, job["id"]) == undisturbed


@pytest.mark.parametrize("failures", [1, 9, 12, 13, 14, 17])
def test_an_outage_that_passes_changes_no_decision(undisturbed, api, tickets, llm, failures):
    """Wherever it ends: among the first failures, their retries, the canary, or a later slice."""
    answers = iter([error(503, "Restarting")] * failures)
    break_after(llm, MIDWAY, lambda request: next(answers, None) or learner(request))

    job_id = api.submit(roomy_job(llm, tickets))

    assert outcome(api, job_id) == undisturbed
    assert lost_calls(api, job_id) <= failures + 1


def test_an_endpoint_that_hangs_pauses_the_job(api, tickets, llm):
    break_after(llm, 5, lambda request: Response(hang=True))

    job = api.run(roomy_job(llm, tickets, llm={"timeout": 0.2}), "paused")

    assert job["error"]["code"] == "endpoint_unavailable"
    assert "llm.timeout" in job["error"]["message"]
    assert job["usage"]["calls"] >= len(llm.requests)


def test_a_revoked_key_pauses_the_job_until_it_gets_a_new_one(undisturbed, api, tickets, llm):
    def check_key(request):
        given = request.headers["authorization"]
        return error(401, f"Revoked: {given}") if KEY in given else learner(request)

    break_after(llm, MIDWAY, check_key)
    job = api.run(roomy_job(llm, tickets), "paused")
    assert job["error"]["code"] == "key_refused"
    assert KEY not in str(job)
    resume(api, job["id"])
    api.wait(job["id"], "paused")

    resume(api, job["id"], llm={"api_key": "sk-a-new-key"})

    assert outcome(api, job["id"]) == undisturbed
    assert lost_calls(api, job["id"]) == 0


@pytest.mark.parametrize(
    ("changes", "cap"),
    [
        pytest.param({"search": {"generator": "best"}}, 110, id="the search"),
        pytest.param({"task": {"labels": []}}, 110, id="the race"),
        pytest.param({}, 140, id="the cascade's race, which takes 48 calls or none"),
    ],
)
def test_a_larger_budget_on_resuming_is_used_from_the_checkpoint(api, tickets, llm, changes, cap):
    break_after(llm, MIDWAY, lambda request: error(402, "No credit"))
    job_id = api.run(open_job(llm, tickets, **changes), "paused")["id"]
    before = api.decisions(job_id)
    llm.behaviour = learner

    resume(api, job_id, budget={"max_calls": cap})

    assert 70 < api.wait(job_id)["usage"]["calls"] <= cap
    assert api.decisions(job_id)[: len(before)] == before != []
    assert lost_calls(api, job_id) == 0


@pytest.mark.parametrize("status", [400, 500])
def test_a_row_that_always_fails_scores_0(api, tickets, llm, status):
    def refuse_one_row(request):
        is_bad = shown(request)[1] == shown(llm.requests[0])[1]
        return error(status, "Not this one") if is_bad else learner(request)

    llm.behaviour = refuse_one_row

    job = api.run(roomy_job(llm, tickets))

    failed = [call for call in stored_calls(api, job["id"]) if call["error"]]
    assert len(failed) > 3
    assert {(call["row"], call["score"]) for call in failed} == {(failed[0]["row"], 0)}
    assert any("Not this one" in warning["message"] for warning in job["warnings"])
    # Only its first failures are looked into, with retries and a canary.
    assert lost_calls(api, job["id"]) <= (3 * 6 if status == 500 else 3)


def test_retry_after_holds_for_every_call_of_the_job(api, tickets, llm):
    hold = Hold(llm, 1)
    held, refuse = llm.behaviour, threading.Event()

    def refuse_the_second(request):
        if request in llm.requests[1:2] and refuse.wait():
            return error(429, "Slow down", {"Retry-After": "1"})
        return held(request)

    llm.behaviour = refuse_the_second
    job_id = api.submit(open_job(llm, tickets, llm={"concurrency": 4}))
    hold.reached(3)

    refused_at = time.monotonic()
    refuse.set()
    until(lambda: api.job(job_id)["usage"]["calls"] != 5 or len(llm.requests) > 5)
    hold.release()

    api.wait(job_id)
    assert llm.requests[5].time >= refused_at + 1


@pytest.mark.parametrize("status", [429, 503])
def test_a_long_retry_after_is_waited_out_without_a_worker(api, cluster, tickets, llm, status):
    break_after(llm, MIDWAY, lambda request: error(status, "Later", {"Retry-After": "600"}))
    job_id = api.submit(roomy_job(llm, tickets))

    until(lambda: len(llm.requests) > MIDWAY and not cluster.stored(job_id)["lease_until"])

    stored = cluster.stored(job_id)
    assert stored["status"] == "running"
    assert stored["due_at"] >= stored["created_at"] + 600
    assert len(llm.requests) <= MIDWAY + CONCURRENCY


@pytest.mark.parametrize(("action", "status"), [("cancel", "cancelled"), ("pause", "paused")])
def test_no_call_begins_once_a_job_is_stopped(api, cluster, tickets, llm, action, status):
    hold = Hold(llm)
    job_id = api.submit(roomy_job(llm, tickets))
    hold.reached()
    until(lambda: api.decisions(job_id))

    stopped = ok(api.post(f"/v1/jobs/{job_id}/{action}"))
    hold.release()

    until(lambda: not cluster.stored(job_id)["lease_until"])
    assert api.job(job_id)["status"] == status
    assert len(llm.requests) == stopped["usage"]["calls"] == len(stored_calls(api, job_id))
    assert api.result(job_id)["subsets"]


def test_resuming_before_the_worker_has_noticed_the_pause(undisturbed, api, tickets, llm):
    hold = Hold(llm)
    job_id = api.submit(roomy_job(llm, tickets))
    hold.reached()

    ok(api.post(f"/v1/jobs/{job_id}/pause"))
    resume(api, job_id)
    hold.release()

    assert outcome(api, job_id) == undisturbed
    assert repeats(llm) == 0
