"""The `remote` metric: the caller's own scorer grades each reply."""

import json

import pytest

from tests.support.mock_llm import MockLlm, Response
from tests.support.service import ok, refusal
from tests.support.tickets import LABEL_OF, ROWS, job_body, repeats, short_job

SECRET = "s3cr3t-of-the-scorer"


def fair(request):
    body = request.body
    return Response(body={"score": 1 if body["answer"] == body["row"]["label"] else 0.25})


@pytest.fixture
def scorer():
    with MockLlm(fair) as server:
        yield server


def url_of(scorer):
    """The mock answers on no other route."""
    return f"{scorer.url}/completions"


def scored_by(scorer, llm, dataset, **settings):
    spec = {"url": url_of(scorer), "headers": {"X-Key": SECRET}, **settings}
    return short_job(llm, dataset=dataset, task={"metric": "remote"}, scorer=spec)


def test_the_scorer_gets_each_reply_once_and_its_scores_are_the_jobs(api, dataset, llm, scorer):
    job = api.run(scored_by(scorer, llm, dataset))

    assert len(scorer.requests) == len(llm.requests) == job["usage"]["calls"]
    assert {each.headers["x-key"] for each in scorer.requests} == {SECRET}
    asked = scorer.requests[0].body
    assert asked.keys() == {"row", "reply", "answer"} and asked["row"]["text"] in LABEL_OF
    calls = api.every(f"/v1/jobs/{job['id']}/calls")
    assert {call["score"] for call in calls if call["judge"]} == {0.25, 1}
    assert api.result(job["id"])["holdout"]["rows"] == 3
    assert SECRET not in json.dumps(job)

    api.run({"continue_from": job["id"], "budget": {"max_calls": 30}})
    assert len(scorer.requests) == len(llm.requests) and repeats(llm) == 0
    assert scorer.requests[-1].headers["x-key"] == SECRET


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (Response(drop=True), "could not be reached"),
        (Response(hang=True), "did not answer in 1 s"),
        (
            Response(status=500, body=f"KeyError with {SECRET}"),
            "status 500: KeyError with [secret]",
        ),
        (Response(body={"score": 7}), "and not"),
        (Response(body='{"score": NaN}'), "and not"),
        (Response(body="<html>Welcome</html>"), "Welcome"),
    ],
)
def test_a_broken_scorer_pauses_the_job_and_costs_no_reply(
    api, dataset, llm, scorer, broken, cause
):
    body = scored_by(scorer, llm, dataset, timeout=1 if broken.hang else 60) | {
        "budget": {"max_calls": 60}
    }
    scorer.behaviour = lambda request: broken if len(scorer.requests) > 5 else fair(request)

    paused = api.run(body, "paused")

    assert paused["error"]["code"] == "scorer_failed" and cause in paused["error"]["message"]
    assert paused["usage"]["calls"] < 45
    with MockLlm(fair) as fixed:
        change = {"scorer": {"url": url_of(fixed)}}
        ok(api.post(f"/v1/jobs/{paused['id']}/resume", json=change))
        job = api.wait(paused["id"])
        assert "x-key" not in fixed.requests[0].headers
    calls = api.every(f"/v1/jobs/{job['id']}/calls")
    assert repeats(llm) == 0 and not any(call["error"] for call in calls)
    assert sum(call["judge"] for call in calls) == len(llm.requests)


def test_a_reply_that_the_scorer_cannot_grade_scores_0(api, dataset, llm, scorer):
    llm.behaviour = lambda request: "???" if len(request.text) % 7 == 0 else "billing"
    scorer.behaviour = lambda request: Response(
        **(
            {"status": 500, "body": "bad"}
            if request.body["reply"] == "???"
            else {"body": {"score": True}}
        )
    )

    job = api.run(scored_by(scorer, llm, dataset))

    grades = [call for call in api.every(f"/v1/jobs/{job['id']}/calls") if call["judge"]]
    assert {(call["score"], bool(call["error"])) for call in grades} == {(1, False), (0, True)}
    holdout = api.result(job["id"])["holdout"]
    failed = holdout["selected"]["failures"].get("scorer_failed", 0)
    assert holdout["selected"]["score"] == pytest.approx(1 - failed / holdout["rows"])
    assert "scorer_failed" in {warning["code"] for warning in job["warnings"]}


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"scorer": None}, "scorer"),
        ({"task": {"metric": "exact"}}, "scorer"),
        ({"scorer": {"url": "score.py"}}, "scorer.url"),
        ({"scorer": {"url": "http://127.0.0.1/?token=abc"}}, "scorer.url"),
        ({"scorer": {"url": "http://127.0.0.1/", "headers": {"a b": "c"}}}, "scorer.headers"),
    ],
)
def test_a_bad_scorer_is_refused(api, dataset, llm, scorer, change, param):
    body = scored_by(scorer, llm, dataset) | change

    assert refusal(api.post("/v1/jobs", json=body), 422)["param"] == param


def test_a_shared_service_calls_no_scorer_on_a_host_that_is_not_allowed(service, llm, scorer):
    body = job_body(llm, scorer={"url": scorer.url}) | {"llm": {"endpoint": "local"}}

    error = refusal(service.tenant("acme").post("/v1/jobs", json=body), 403)

    assert (error["code"], error["param"]) == ("host_not_allowed", "scorer.url")
    assert not scorer.requests


def test_a_row_that_the_scorer_can_never_grade_does_not_stop_the_job(api, llm, scorer):
    held = [row | {"is_broken": not n} for n, row in enumerate(ROWS[:5])]
    scorer.behaviour = lambda request: (
        Response(status=500, body="bad") if request.body["row"].get("is_broken") else fair(request)
    )

    job = api.run(scored_by(scorer, llm, ROWS[10:40]) | {"holdout": held})

    holdout = api.result(job["id"])["holdout"]
    assert (holdout["rows"], holdout["selected"]["failures"]) == (5, {"scorer_failed": 1})
