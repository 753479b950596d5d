"""Caps on tokens and cost hold, the holdout is paid for, and a runaway cost pauses the job."""

import re

import pytest

from tests.support.mock_llm import Response, completion
from tests.support.providers import Meter, thinker
from tests.support.service import ok
from tests.support.tickets import job_body, learner, repeats, short_job

PRICE = {"input": 1, "output": 10}
WIDE = {"price": PRICE, "concurrency": 64}


def resume(api, job, **body):
    ok(api.post(f"/v1/jobs/{job['id']}/resume", json=body))
    return api.wait(job["id"])


def amount_after(words, job):
    return float(re.search(rf"{words} ([\d,.]*\d)", job["error"]["message"])[1].replace(",", ""))


@pytest.mark.parametrize(("cap", "most"), [("max_cost", 1), ("max_tokens", 100_000)])
def test_a_cap_holds_with_64_calls_that_think_at_length(api, dataset, llm, cap, most):
    llm.behaviour = meter = Meter(thinker(learner, 20_000), PRICE)
    model = WIDE if cap == "max_cost" else {"concurrency": 64}

    def billed():
        return meter.cost if cap == "max_cost" else meter.tokens

    job = api.run(job_body(llm, dataset=dataset, llm=model, budget={cap: most}), "paused")

    assert 0 < billed() <= most
    assert (job["phase"], job["error"]["code"]) == ("search", "out_of_budget")
    assert f"--{cap.replace('_', '-')} N" in api.get(f"/v1/jobs/{job['id']}/report").text
    needed = round(amount_after("take about", job))

    resume(api, job, budget={cap: needed})

    assert 0.6 * needed < billed() <= needed
    assert api.result(job["id"])["holdout"]["rows"] == 10


@pytest.mark.parametrize("cap", ["max_cost", "max_tokens"])
def test_a_cap_at_the_estimate_is_mostly_spent_and_pays_for_the_whole_holdout(
    api, dataset, llm, cap
):
    body = job_body(llm, dataset=dataset, llm=WIDE)
    estimate = ok(api.post("/v1/jobs/estimate", json=body))
    most = estimate["cost"] if cap == "max_cost" else estimate["prompt_tokens"]

    job = api.run(job_body(llm, dataset=dataset, llm=WIDE, budget={cap: most}))

    assert job["usage"]["calls"] > 0.85 * estimate["calls"]
    assert api.result(job["id"])["holdout"]["rows"] == 10


def test_a_holdout_that_the_cap_cannot_pay_for_pauses_the_job(api, dataset, llm):
    def dear_target(request):
        return (thinker(learner, 3000) if request.body["model"] == "big" else learner)(request)

    llm.behaviour = dear_target
    target = {"base_url": llm.url, "model": "big", "price": PRICE}
    # A search that costs money could be the first to find that the holdout cannot be paid for.
    free = {"price": {"input": 0, "output": 0}}
    body = short_job(llm, dataset=dataset, llm=free, target_llm=target, budget={"max_cost": 0.2})

    job = api.run(body, "paused")

    assert (job["phase"], job["error"]["code"]) == ("holdout", "out_of_budget")
    assert job["usage"]["cost"] <= 0.2
    resume(api, job, budget={"max_cost": 1, "max_calls": 45})
    assert api.result(job["id"])["holdout"]["rows"] == 3


def test_a_reply_that_is_lost_may_have_cost_its_worst_case(api, dataset, llm):
    def full(request):
        usage = {"prompt_tokens": 100, "completion_tokens": request.body["max_tokens"]}
        return Response(body=completion(request, learner(request)) | {"usage": usage})

    meter = Meter(full, PRICE)
    llm.behaviour = lambda r: Response(body=meter(r).body, drop=len(llm.requests) % 3 == 0)
    model = WIDE | {"max_output_tokens": 1000}
    body = job_body(llm, dataset=dataset, llm=model, holdout=3, budget={"max_cost": 0.6})

    ok(api.get(f"/v1/jobs/{api.submit(body)}", params={"wait": 100}))

    assert 0.4 < meter.cost <= 0.6


def test_with_no_cap_a_job_pauses_once_when_it_costs_far_more_than_estimated(api, dataset, llm):
    llm.behaviour = meter = Meter(thinker(learner, 3000), PRICE)

    job = api.run(job_body(llm, dataset=dataset, llm=WIDE), "paused")

    assert job["error"]["code"] == "cost_over_estimate"
    assert 1 < meter.cost < 1.05
    new_estimate, cut_off = amount_after("new estimate is", job), repeats(llm)
    assert resume(api, job)["usage"]["cost"] == pytest.approx(new_estimate, rel=0.15)
    assert repeats(llm) == cut_off


@pytest.mark.parametrize(
    ("thinking", "price"),
    [(700, PRICE), (0, {"input": 1000, "output": 1000})],
    ids=["under 1.00", "as estimated"],
)
def test_a_job_that_passes_only_one_of_the_two_marks_goes_on(api, dataset, llm, thinking, price):
    llm.behaviour = thinker(learner, thinking)
    body = short_job(llm, dataset=dataset, llm={"price": price})

    estimate, cost = ok(api.post("/v1/jobs/estimate", json=body)), api.run(body)["usage"]["cost"]

    assert (cost > 1) != (cost > 3 * estimate["cost"])
