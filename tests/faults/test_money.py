"""What a kill does to a job's money."""

import signal
import threading

import pytest

from tests.faults.trial import SOON_LOST, open_job, stored_calls, until
from tests.support.cluster import PATIENCE
from tests.support.providers import Meter, thinker
from tests.support.service import ok
from tests.support.tickets import label_of

PRICE = {"input": 1, "output": 10}


@pytest.mark.parametrize("is_capped", [False, True], ids=["calls", "cost"])
def test_a_kill_while_teaching_shrinks_no_pool_and_passes_no_cap(cluster, tickets, llm, is_capped):
    api, killed = cluster.api, threading.Event()
    meter = Meter(thinker(lambda r: f"It reads so.\nAnswer: {label_of(r)}", 100), PRICE)

    def teacher(request):
        if len(llm.requests) > 5:
            killed.wait(PATIENCE)
        return meter(request)

    llm.behaviour = teacher
    model, task = {"price": PRICE, "concurrency": 64}, {"rationales": "generate"}
    body = open_job(llm, tickets, llm=model, task=task, holdout=5, budget={"max_calls": 200})
    estimate = ok(api.post("/v1/jobs/estimate", json=body))
    if is_capped:
        body["budget"]["max_cost"] = estimate["cost"]
    doomed, job_id = cluster.worker(**SOON_LOST), api.submit(body)
    until(lambda: llm.in_flight >= (2 if is_capped else 30))

    doomed.end(signal.SIGKILL)
    killed.set()
    cluster.worker()

    job = api.wait(job_id)
    taught = [call for call in stored_calls(api, job_id) if call["split"] == "pool"]
    assert len(taught) == estimate["phases"]["prepare"]["calls"]
    assert api.result(job_id)["holdout"]["rows"] == 5
    assert job["usage"]["estimated"] and len(llm.requests) <= job["usage"]["calls"] <= 200
    assert meter.cost <= estimate["cost"]
