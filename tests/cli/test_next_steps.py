"""The steps that a stopped job offers, in the command and on its page, are followed."""

import shlex

import pytest

from tests.pages.reading import report, snippets
from tests.support.mock_llm import error
from tests.support.service import ok, refusal, running
from tests.support.tickets import ALL_ROWS, ROWS, label_of, least_job

SMALL = {"holdout": 4, "budget": {"max_calls": 30}, "llm": {"concurrency": 1, "api_key": "sk-1"}}
NO_CREDIT = error(429, "You exceeded your current quota", code="insufficient_quota")


def failing_after(llm, calls, response, spared=lambda request: False):
    start = len(llm.requests)
    llm.behaviour = lambda r: (
        label_of(r) if len(llm.requests) <= start + calls or spared(r) else response
    )


def retire(llm):
    gone = error(404, "The model `mock` has been retired", code="model_not_found")
    failing_after(llm, 2, gone, lambda request: request.body["model"] == "newer")


@pytest.fixture
def follow(casebook, monkeypatch):
    def run(service, job, step=0, key="sk-1"):
        """Runs a step with its blanks filled in, and gives the job that it ends with."""
        command = snippets(report(service.api, job["id"])["advice"])[step]
        assert f"\n  {command}\n" in casebook("show", job["id"], "--url", service.url).out
        words = shlex.split(command.replace("NAME", "newer"))
        if words[0] == "CASEBOOK_LLM_API_KEY=...":
            monkeypatch.setenv(words.pop(0).removesuffix("=..."), key)
        done = casebook(*words[1:], "--json")
        assert done.code == 0, done.err
        return done.json

    return run


def test_a_job_whose_model_is_retired_runs_again_on_another(
    shared_service, api, dataset, llm, follow
):
    retire(llm)
    job = api.run(least_job(llm, dataset=dataset, name="Tickets", **SMALL), "paused")

    again = follow(shared_service, job)

    assert (again["name"], again["spec"]["llm"]["model"]) == ("Tickets", "newer")
    assert again["result"]["holdout"]["selected"]["score"] == 1
    for part in ("dataset", "task", "search", "budget"):
        assert again["spec"][part] == job["spec"][part]
    assert llm.requests[-1].headers["authorization"] == "Bearer sk-1"
    other = {"continue_from": again["id"], "llm": {"base_url": llm.url, "model": "other"}}
    assert refusal(api.post("/v1/jobs", json=other), 422)["code"] == "cannot_continue"


def test_so_does_an_evaluation(shared_service, api, dataset, llm, follow, casebook):
    source = api.run(least_job(llm, dataset=dataset, llm={"concurrency": 1}))["id"]
    retire(llm)
    job = api.run({"evaluate": source, "holdout": ALL_ROWS[200:206]}, "paused")

    again = follow(shared_service, job)

    assert (again["spec"]["evaluate"], again["result"]["holdout"]["rows"]) == (source, 6)
    refused = casebook("rerun", source, "--model", "newer", "--url", shared_service.url)
    assert "No server has refused" in refused.refusal


def test_so_does_a_backlog(shared_service, api, dataset, llm, follow, casebook):
    source = api.run(least_job(llm, dataset=dataset, llm={"concurrency": 1}))["id"]
    retire(llm)
    job = api.run({"predict": source, "dataset": ALL_ROWS[200:206]}, "paused")

    shown = casebook("show", job["id"], "--url", shared_service.url).out
    output = follow(shared_service, job)["output"]

    assert "pays again for the rows already answered" in shown
    _, *so_far = shlex.split(shown.split("To get the answers so far:\n")[1].splitlines()[0])
    assert casebook(*so_far, "--format", "csv").out.count("not_answered") == 4
    assert [row["prediction"] for row in output] == [row["label"] for row in ALL_ROWS[200:206]]


def test_the_new_model_gets_a_cascades_prompt_alone(
    shared_service, api, cascade_job, cascade_llm, follow, monkeypatch
):
    gone = error(404, "The model `mock` has been retired", code="model_not_found")
    monkeypatch.setattr(
        cascade_llm, "behaviour", lambda r: label_of(r) if r.body["model"] == "newer" else gone
    )
    body = {"predict": cascade_job["id"], "dataset": ALL_ROWS[120:200], "recipe": "cascade"}
    job = api.run(body, "paused")

    again = follow(shared_service, job)

    assert again["spec"]["recipe"] == api.result(cascade_job["id"])["cascade"]["recipe"]


@pytest.mark.parametrize("step", [0, 1])
def test_a_job_with_no_credit_goes_on_with_more_or_with_another_key(
    shared_service, api, dataset, llm, follow, step
):
    failing_after(llm, 2, NO_CREDIT, lambda request: "sk-2" in request.headers["authorization"])
    job = api.run(least_job(llm, dataset=dataset, **SMALL), "paused")
    assert job["error"]["code"] == "out_of_credit"
    if step == 0:
        llm.behaviour = label_of

    assert follow(shared_service, job, step, key="sk-2")["id"] == job["id"]


def test_the_operator_is_told_what_to_change_for_a_named_endpoint(tmp_path, llm, follow):
    def service_with(**changes):
        named = {"base_url": llm.url, "model": "mock", "api_key": "sk-1", "concurrency": 1}
        return running(home=tmp_path / "service", endpoints={"house": named | changes})

    body = least_job(llm, dataset=ROWS[:20], **SMALL) | {"llm": {"endpoint": "house"}}
    with service_with() as service:
        failing_after(llm, 2, error(401, "Wrong key"))
        stale = service.api.run(body, "paused")
        advice = report(service.api, stale["id"])["advice"]
        assert "replace the key of the endpoint house in CASEBOOK_ENDPOINTS" in advice
        assert "api_key" not in stale["error"]["message"]
        retire(llm)
        retired = service.api.run(body, "paused")

    with service_with(api_key="sk-2", model="newer") as service:
        assert follow(service, retired)["spec"]["llm"]["model"] == "newer"
        failing_after(llm, 0, error(401, "No"), lambda r: "sk-2" in r.headers["authorization"])
        assert follow(service, stale)["id"] == stale["id"]


def test_an_alias_with_its_own_recipe_is_shown_with_that_recipe(
    casebook, served, api, finished_job
):
    ok(
        api.put(
            "/v1/aliases/shown",
            json={"job": finished_job["id"], "recipe": "zero-shot", "force": True},
        )
    )
    score = api.result("shown")["holdout"]["baselines"]["zero_shot"]["score"]

    out = casebook("show", "shown").out

    ok(api.delete("/v1/aliases/shown"))
    assert f"Each input is shown no examples. It scored {score:.0%} on 10 held-out rows." in out
    assert "chosen prompt" not in out
