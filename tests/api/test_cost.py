import pytest

from tests.faults.trial import Hold
from tests.support.mock_llm import MockLlm, Response, completion, error
from tests.support.servers import wait_until
from tests.support.service import ok, refusal, running
from tests.support.tickets import ROWS, job_body, learner, repeats, short_job

PRICE = {"input": 1000, "output": 3000}
NO_CASCADE = {"labels": []}
"""A cascade would take a part of the budget, and leave what it has no use for."""


def counting(prompt_tokens):
    def behaviour(request):
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 2}
        return Response(body=completion(request, learner(request)) | {"usage": usage})

    return behaviour


def test_the_estimate_is_close_to_what_the_job_spends(api, dataset, llm):
    body = job_body(llm, dataset=dataset, llm={"price": PRICE}, holdout=5, budget={"max_calls": 80})

    estimate, usage = ok(api.post("/v1/jobs/estimate", json=body)), api.run(body)["usage"]

    assert usage["calls"] == estimate["calls"]
    assert usage["cost"] == pytest.approx(estimate["cost"], rel=0.3)
    assert usage["cost"] == pytest.approx(
        (usage["prompt_tokens"] + 3 * usage["completion_tokens"]) / 1000
    )


@pytest.mark.parametrize(
    ("prompt_tokens", "tokens"),
    [(60, 9000), (300, 24_000)],
    ids=["overestimated", "underestimated"],
)
@pytest.mark.parametrize("cap", ["max_tokens", "max_cost"])
def test_a_token_or_cost_cap_is_mostly_used_and_never_passed(
    api, dataset, llm, cap, prompt_tokens, tokens
):
    llm.behaviour = counting(prompt_tokens)
    budget = {"max_calls": 5000, cap: {"max_tokens": tokens, "max_cost": tokens / 1000}[cap]}

    body = job_body(llm, dataset=dataset, llm={"price": PRICE}, budget=budget, task=NO_CASCADE)
    job = api.run(body)

    spent = job["usage"]["prompt_tokens"] + job["usage"]["completion_tokens"]
    assert job["stop_reason"] == "budget"
    assert 0.8 * tokens < spent <= tokens
    assert api.result(job["id"])["holdout"]["rows"] >= 9


def test_missing_token_counts_are_estimated_and_labelled(api, dataset, llm):
    llm.behaviour = lambda request: Response(body=completion(request, "bug") | {"usage": None})

    usage = api.run(short_job(llm, dataset=dataset))["usage"]

    assert usage["estimated"] and usage["prompt_tokens"] > 50 * usage["calls"]


@pytest.mark.parametrize(
    ("database_url", "restated"),
    [("sqlite", True), ("postgres", False)],
    ids=["whole body", "only the budget"],
    indirect=["database_url"],
)
def test_continuing_pays_only_for_new_replies(service, llm, restated):
    api, body = service.api, job_body(llm, dataset=ROWS[:70], llm={"api_key": "first-key"})
    first = api.run(body)
    before = api.result(first["id"])

    more = {"continue_from": first["id"], "budget": {"max_calls": 100}}
    second = api.run(body | more if restated else more)

    assert repeats(llm) == 0
    assert second["usage"]["calls"] == len(llm.requests) - first["usage"]["calls"] <= 100
    # A subset won, so the search gets all but the holdout's 10 and the race's quarter of the rest.
    assert before["recipe"]["generator"] == "best"
    assert api.searched_calls(second["id"]) - api.searched_calls(first["id"]) == 90 - 22
    assert api.decisions(second["id"])[0][0] == first["progress"]["round"] + 1
    assert llm.requests[-1].headers["authorization"] == "Bearer first-key"
    assert [warning["code"] for warning in second["warnings"]] == ["holdout_seen_before"]
    assert (api.job(first["id"]), api.result(first["id"])) == (first, before)
    ok(api.delete(f"/v1/jobs/{first['id']}"))
    assert api.result(second["id"])["holdout"]["rows"] == 10


def test_continuing_refuses_a_change_that_would_void_the_replies(api, finished_job, llm):
    parent = finished_job["id"]

    for param, change in {
        "dataset": {"dataset": ROWS[:50]},
        "validation": {"validation": 30},
        "task": {"task": {"instruction": "Something else."}},
        "llm": {"llm": {"base_url": llm.url, "model": "another"}},
        "search.shots": {"search": {"shots": 2}},
    }.items():
        refused = refusal(api.post("/v1/jobs", json={"continue_from": parent} | change), 422)
        assert (refused["code"], refused["param"]) == ("cannot_continue", param)


def test_a_lost_reply_counts_toward_the_token_cap(api, dataset, llm):
    llm.behaviour = lambda request: Response(learner(request), drop=len(llm.requests) % 4 == 0)
    budget = {"max_calls": 999, "max_tokens": 15_000}

    # With a holdout, the job would pause or not by which of its replies were lost.
    job = api.run(job_body(llm, dataset=dataset, holdout=0, budget=budget))

    sent = sum(completion(request, "")["usage"]["prompt_tokens"] for request in llm.requests)
    assert job["usage"]["estimated"]
    assert sent <= 15_000


def test_a_free_search_is_not_stopped_by_a_costly_target(api, dataset, llm):
    with MockLlm(counting(2000)) as costly:
        target = {"base_url": costly.url, "model": "costly", "price": PRICE}
        free, budget = {"price": {"input": 0, "output": 0}}, {"max_cost": 15}
        body = job_body(llm, dataset=dataset, llm=free, target_llm=target, budget=budget)
        job = api.run(body | {"task": NO_CASCADE}, "paused")

    assert len(llm.requests) >= 100
    assert job["phase"] == "holdout" and job["usage"]["cost"] <= 15


def test_roles_on_one_named_endpoint_share_its_concurrency(tmp_path, llm):
    llm.behaviour = lambda request: Response("correct", delay=0.02)
    team = {"base_url": llm.url, "model": "mock", "concurrency": 2}
    models = {key: {"endpoint": "team"} for key in ["llm", "target_llm", "judge_llm"]}
    body = short_job(llm, task={"metric": "judge"})

    with running(home=tmp_path, endpoints={"team": team}) as service:
        service.api.run(body | models | {"budget": {"max_calls": 64}})

    assert llm.peak == 2


def test_continuing_keeps_the_caps_the_price_and_the_key_for_the_same_server(api, dataset, llm):
    given = {"api_key": "first-key", "price": PRICE}
    first = api.run(short_job(llm, dataset=dataset, llm=given, budget={"max_cost": 50}))

    second = api.run({"continue_from": first["id"], "llm": {"concurrency": 3}})

    assert second["spec"]["budget"] == first["spec"]["budget"]
    assert second["spec"]["llm"] == first["spec"]["llm"] | {"concurrency": 3}
    assert llm.requests[-1].headers["authorization"] == "Bearer first-key"
    with MockLlm(learner) as other:
        moved = {"base_url": other.url, "model": "mock", "price": PRICE}
        api.run({"continue_from": first["id"], "llm": moved})
    assert "authorization" not in other.requests[0].headers


def test_continuing_retries_the_holdout_calls_that_failed(api, dataset, llm):
    def filtering(request):
        return Response(None, finish_reason="content_filter") if len(request.turns) > 2 else "bug"

    with MockLlm(filtering) as target:
        body = short_job(llm, dataset=dataset, target_llm={"base_url": target.url, "model": "big"})
        first = api.run(body)["id"]
        target.behaviour = learner
        holdout = api.result(api.run({"continue_from": first})["id"])["holdout"]

    assert holdout["rows"] == 3 and "random" in holdout["baselines"]


def test_continuing_tries_the_target_before_it_searches(api, dataset, llm):
    with MockLlm(learner) as target:
        body = short_job(llm, dataset=dataset, target_llm={"base_url": target.url, "model": "big"})
        first = api.run(body)["id"]
        target.behaviour, paid = lambda request: error(404, "No such model"), len(llm.requests)
        api.run({"continue_from": first}, "failed")

    assert len(llm.requests) == paid


def test_continuing_waits_for_a_cancelled_jobs_replies(api, dataset, llm):
    hold = Hold(llm, 18)
    first = api.submit(short_job(llm, dataset=dataset))
    hold.reached()
    ok(api.post(f"/v1/jobs/{first}/cancel"))

    def go_on():
        return api.post("/v1/jobs", json={"continue_from": first})

    assert "still storing" in refusal(go_on(), 409)["message"]
    hold.release()
    api.wait(wait_until(lambda: (reply := go_on()).status_code != 409 and ok(reply))["id"])

    assert repeats(llm) == 0


def test_resume_refuses_a_budget_too_small_to_start(api, dataset, llm):
    llm.behaviour = lambda request: error(401, "Wrong key")
    job = api.run(job_body(llm, dataset=dataset), "paused")

    reply = api.post(f"/v1/jobs/{job['id']}/resume", json={"budget": {"max_calls": 30}})

    assert refusal(reply, 422)["code"] == "budget_too_small"


def test_a_new_key_resumes_a_job_whose_secret_key_was_lost(tmp_path, llm):
    llm.behaviour = lambda request: error(401, "Wrong key")
    body = short_job(llm, llm={"api_key": "old"})
    with running(home=tmp_path, secret_key="lost") as service:
        job_id = service.api.run(body, "paused")["id"]
    llm.behaviour = learner

    with running(home=tmp_path, secret_key="new") as service:
        path = f"/v1/jobs/{job_id}/resume"
        assert refusal(service.api.post(path, json={}), 409)["code"] == "secret_key_mismatch"
        ok(service.api.post(path, json={"llm": {"api_key": "new"}}))
        service.api.wait(job_id)
