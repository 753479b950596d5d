"""`casebook serve` with no Redis, which runs the jobs itself."""

import signal

import pytest

from tests.faults.trial import (
    CONCURRENCY,
    SOON_LOST,
    Hold,
    lost_calls,
    outcome,
    roomy_job,
    vectors,
)
from tests.support.cluster import PATIENCE
from tests.support.tickets import ROWS, repeats


def test_a_killed_service_goes_on_when_it_is_started_again(undisturbed, new_cluster, llm):
    alone, hold = new_cluster(), Hold(llm)
    service = alone.serve(**SOON_LOST)
    job_id = alone.api.submit(roomy_job(llm, alone.store(ROWS, vectors())))
    hold.reached()

    service.end(signal.SIGKILL)
    hold.release()
    alone.serve()

    assert outcome(alone.api, job_id) == undisturbed
    assert 0 < repeats(llm) <= lost_calls(alone.api, job_id) <= CONCURRENCY


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_stopped_service_stores_its_replies_first(undisturbed, new_cluster, llm, number):
    alone, hold = new_cluster(), Hold(llm)
    service = alone.serve()
    job_id = alone.api.submit(roomy_job(llm, alone.store(ROWS, vectors())))
    hold.reached()

    service.send_signal(number)
    service.logged("Stopping")
    hold.release()

    assert service.wait(PATIENCE) in (0, -number, 128 + number)
    assert (alone.stored(job_id)["lease_until"], alone.stored(job_id)["status"]) == (
        None,
        "running",
    )
    alone.serve()
    assert outcome(alone.api, job_id) == undisturbed
    assert repeats(llm) == lost_calls(alone.api, job_id) == 0
