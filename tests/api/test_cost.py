import pytest

from tests.support.mock_llm import Response, completion
from tests.support.service import ok, refusal
from tests.support.tickets import ROWS, job_body, learner, repeats

PRICE = {"input": 1000, "output": 3000}


def counting(prompt_tokens):
    def behaviour(request):
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 2}
        return Response(body=completion(request, learner(request)) | {"usage": usage})

    return behaviour


def test_the_estimate_is_close_to_what_the_job_spends(api, dataset, llm):
    body = job_body(llm, dataset=dataset, llm={"price": PRICE})

    estimate, usage = ok(api.post("/v1/jobs/estimate", json=body)), api.run(body)["usage"]

    assert usage["calls"] == estimate["calls"]
    assert usage["cost"] == pytest.approx(estimate["cost"], rel=0.3)
    assert usage["cost"] == pytest.approx(
        (usage["prompt_tokens"] + 3 * usage["completion_tokens"]) / 1000
    )


@pytest.mark.parametrize("prompt_tokens", [60, 300], ids=["overestimated", "underestimated"])
@pytest.mark.parametrize("cap", ["max_tokens", "max_cost"])
def test_a_token_or_cost_cap_is_used_and_passed_only_by_calls_in_flight(
    api, dataset, llm, cap, prompt_tokens
):
    llm.behaviour = counting(prompt_tokens)
    budget = {"max_calls": 5000, cap: {"max_tokens": 24_000, "max_cost": 24}[cap]}

    job = api.run(job_body(llm, dataset=dataset, llm={"price": PRICE}, budget=budget))

    spent = job["usage"]["prompt_tokens"] + job["usage"]["completion_tokens"]
    assert job["stop_reason"] == "budget"
    assert 0.8 * 24_000 < spent <= 24_000 + 8 * (prompt_tokens + 2)
    assert api.result(job["id"])["holdout"]["rows"] >= 2


def test_missing_token_counts_are_estimated_and_labelled(api, dataset, llm):
    llm.behaviour = lambda request: Response(body=completion(request, "bug") | {"usage": None})

    usage = api.run(job_body(llm, dataset=dataset))["usage"]

    assert usage["estimated"] and usage["prompt_tokens"] > 50 * usage["calls"]


@pytest.mark.parametrize("restated", [True, False], ids=["whole body", "only the budget"])
def test_continuing_pays_only_for_new_replies(service, llm, restated):
    api, body = service.api, job_body(llm, dataset=ROWS[:70], llm={"api_key": "first-key"})
    first = api.run(body)
    before = api.result(first["id"])

    more = {"continue_from": first["id"], "budget": {"max_calls": 100}}
    second = api.run(body | more if restated else more)

    assert repeats(llm) == 0
    assert 90 <= second["usage"]["calls"] == len(llm.requests) - first["usage"]["calls"] <= 100
    assert api.decisions(second["id"])[0][0] == first["progress"]["round"] + 1
    assert llm.requests[-1].headers["authorization"] == "Bearer first-key"
    assert [warning["code"] for warning in second["warnings"]] == ["holdout_seen_before"]
    assert (api.job(first["id"]), api.result(first["id"])) == (first, before)
    ok(api.delete(f"/v1/jobs/{first['id']}"))
    assert api.result(second["id"])["holdout"]["rows"] == 10


def test_continuing_refuses_a_change_that_would_void_the_replies(api, dataset, llm):
    parent = api.run(job_body(llm, dataset=dataset))["id"]

    for param, change in {
        "dataset": {"dataset": ROWS[:50]},
        "validation": {"validation": 30},
        "task": {"task": {"instruction": "Something else."}},
        "llm": {"llm": {"base_url": llm.url, "model": "another"}},
        "search.shots": {"search": {"shots": 2}},
    }.items():
        error = refusal(api.post("/v1/jobs", json={"continue_from": parent} | change), 422)
        assert (error["code"], error["param"]) == ("cannot_continue", param)
