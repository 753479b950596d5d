"""Crashes at any stored reply, and any mix of failures. Seeded, on the in-process runner."""

import random
from contextlib import contextmanager
from uuid import uuid4

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.faults.trial import (
    assert_same_while_the_budget_lasted,
    lost_calls,
    open_job,
    outcome,
    roomy_job,
)
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.service import ok, running
from tests.support.tickets import ROWS, learner, repeats

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=6, phases=[Phase.generate]
)
strategies = st.sampled_from(["case", "case-paper", "halving"])
seeds = st.integers(0, 1000)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    quick = {"backoff_seconds": 0.001, "sweep_seconds": 0.04}
    with running(home=tmp_path_factory.mktemp("home"), **quick) as started:
        yield started


@pytest.fixture(scope="module")
def dataset(service):
    return service.api.upload(ROWS)


@contextmanager
def crashing_after(service, replies):
    """To the database, a crash is a lease that has run out and a worker that writes no more."""
    # A pooled connection may still remember the last trigger, so each has its own name.
    name = f"crash_{uuid4().hex}"
    with service.context.db.writing() as connection:
        connection.exec_driver_sql(
            f"CREATE TRIGGER {name} AFTER INSERT ON calls WHEN "
            f"(SELECT count(*) FROM calls WHERE job_id = NEW.job_id) IN ({str(replies)[1:-1]}) "
            "BEGIN UPDATE jobs SET epoch = epoch + 1, lease_until = 0 WHERE id = NEW.job_id; END"
        )
    try:
        yield
    finally:
        with service.context.db.writing() as connection:
            connection.exec_driver_sql(f"DROP TRIGGER {name}")


def out_of_order(seed):
    delays = random.Random(seed)
    return lambda request: Response(learner(request), delay=delays.uniform(0, 0.01))


@seeded
@given(
    strategies,
    seeds,
    st.sampled_from([8, 3, 16]),
    st.sets(st.integers(1, 200), min_size=1, max_size=3),
)
def test_a_crash_after_any_reply_changes_no_decision(
    service, dataset, strategy, seed, concurrency, crashes
):
    api = service.api
    changes = {
        "search": {"strategy": strategy, "seed": seed, "top_m": 2, "challengers": 2},
        "validation": 20,
        "llm": {"concurrency": concurrency},
        "budget": {"max_calls": 200},
    }
    with MockLlm(learner) as llm:
        undisturbed = api.run(open_job(llm, dataset, **changes))["id"]

    with MockLlm(out_of_order(seed)) as llm, crashing_after(service, crashes):
        job_id = api.run(open_job(llm, dataset, **changes))["id"]

    assert repeats(llm) <= lost_calls(api, job_id) <= concurrency * len(crashes)
    assert_same_while_the_budget_lasted(api, job_id, undisturbed)


def test_crashes_in_every_phase_change_no_result(service, dataset, llm):
    api = service.api
    body = roomy_job(llm, dataset)
    expected = outcome(api, api.submit(body))
    crashes = [*range(1, len(llm.requests), 13), len(llm.requests)]

    with crashing_after(service, crashes):
        job_id = api.submit(body)
        assert outcome(api, job_id) == expected

    assert any(each["scored_on"] for each in expected[1]["recipes"]) and expected[1]["holdout"]


@seeded
@given(
    seeds,
    st.integers(110, 160),
    st.sampled_from([8, 1, 32]),
    st.sampled_from([1, 2]),
    st.floats(0.05, 0.6),
    st.sets(st.integers(1, 100), min_size=1, max_size=4),
)
def test_the_cap_always_holds(service, dataset, seed, cap, concurrency, samples, faulty, crashes):
    api, rng, billed = service.api, random.Random(seed), []
    faults = [error(500, "Broken"), error(429, "Slow"), error(400, "No"), Response(drop=True)]

    def flaky(request):
        answer = rng.choice(faults) if rng.random() < faulty else Response(learner(request))
        billed.append(not 400 <= answer.status < 500)
        return answer

    changes = {"validation": 10, "holdout": 5, "task": {"samples": samples}}
    with MockLlm(flaky) as llm, crashing_after(service, crashes):
        limits = {"llm": {"concurrency": concurrency}, "budget": {"max_calls": cap}}
        path = f"/v1/jobs/{api.submit(open_job(llm, dataset, **changes, **limits))}"
        while (job := ok(api.get(path, params={"wait": 120})))["status"] == "paused":
            if job["error"]["code"] == "out_of_budget":
                break  # only a higher cap would help
            ok(api.post(f"{path}/resume"))

    assert job["status"] in ("succeeded", "failed", "paused")
    assert job["status"] != "paused" or lost_calls(api, job["id"]) > 0
    assert 0 < sum(billed) <= job["usage"]["calls"] <= cap
