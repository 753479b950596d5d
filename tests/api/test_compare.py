"""An evaluation that scores several models on the same rows."""

import pytest

from casebook import Client
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.models import NEW, by_name, named, requests_to, score_of
from tests.support.service import calls_of, codes, ok, refusal, running
from tests.support.tickets import ALL_ROWS, label_of, least_job, shown

ROWS = len(NEW)
PRICE = {"input": 2, "output": 10}
KEY = "sk-of-a-compared-model"


@pytest.fixture(scope="module")
def module_llm():
    with MockLlm(by_name) as mock:
        yield mock


@pytest.fixture
def llm(module_llm, job):
    module_llm.behaviour = by_name
    module_llm.requests.clear()
    return module_llm


@pytest.fixture(scope="module")
def job(api, module_llm):
    own = {"max_output_tokens": 20, "price": PRICE}
    return api.run(least_job(module_llm, llm=own, search={"generator": "best"}))["id"]


@pytest.fixture(scope="module")
def body(api, job):
    return {"evaluate": job, "holdout": api.upload(NEW)}


def answering(model, reply):
    return lambda request: (reply if request.body["model"] == model else by_name)(request)


def table(api, job):
    return {each["model"]: each for each in api.result(job["id"])["models"]}


def test_each_model_is_paid_for_once_and_scored_on_the_same_prompts(api, llm, body):
    llm.behaviour = answering("good", lambda request: Response(label_of(request), delay=0.05))
    good = named(llm, "good", price=PRICE, concurrency=1)
    again = named(llm, "good") | {"base_url": f"{llm.url}/"}
    body = body | {"compare": [good, named(llm, "mock"), again, named(llm, "poor")]}
    planned = ok(api.post("/v1/jobs/estimate", json=body))

    done = api.run(body)

    assert (planned["calls"], planned["cost"]) == (3 * ROWS, None)
    assert requests_to(llm) == dict.fromkeys(["mock", "good", "poor"], ROWS)
    assert len({request.text for request in llm.requests}) == ROWS
    result, calls = api.result(done["id"]), calls_of(api, done)
    own, good, poor = result["models"]
    for each, name in (own, "mock"), (good, "good"), (poor, "poor"):
        assert (each["model"], each["score"]) == (name, pytest.approx(score_of(name)))
        assert each["gain"] == pytest.approx(score_of(name) - score_of("mock"))
    assert good["interval"][0] > 0
    assert result["holdout"]["selected"]["score"] == own["score"]
    paid = [call for call in calls if call["compared"] == 0]
    cost = sum(2 * call["prompt_tokens"] + 10 * call["completion_tokens"] for call in paid) / 1e6
    assert good["cost_per_1000"] == pytest.approx(1000 * cost / ROWS)
    assert poor["cost_per_1000"] is None
    # Its calls went one at a time, so with their waits the times would overlap.
    arrivals = [request.time for request in llm.requests if request.body["model"] == "good"]
    assert good["median_seconds"] >= 0.05
    assert sum(call["seconds"] for call in paid[1:-1]) <= arrivals[-1] - arrivals[0]
    report = api.get(f"/v1/jobs/{done['id']}/report").text
    assert "poor" in report


def test_the_mistakes_are_those_of_the_jobs_own_model(api, llm, body):
    llm.behaviour = answering("poor", lambda request: "another model's reply")
    done = api.run(body | {"compare": [named(llm, "poor"), named(llm, "good")]})

    page = api.get(f"/v1/jobs/{done['id']}/report/mistakes").text

    assert page.count("no idea") >= round(ROWS * (1 - score_of("mock")))
    assert "another model" not in page


def test_other_settings_make_another_model(api, llm, body):
    warm = named(llm, "mock", temperature=1)
    assert ok(api.post("/v1/jobs/estimate", json=body | {"compare": [warm]}))["calls"] == 2 * ROWS


def test_retired_and_broken_models_leave_the_others_their_scores(api, llm, body):
    with MockLlm() as stopped:
        gone = named(stopped, "gone")
    llm.behaviour = answering("broken", lambda request: error(500, "It crashed"))
    others = [named(llm, "retired"), gone, named(llm, "broken"), named(llm, "good")]

    done = api.run(body | {"compare": others})

    found = table(api, done)
    assert [each["score"] for each in found.values()] == [score_of("mock"), None, None, None, 1]
    assert "does not exist" in found["retired"]["error"]["message"]
    assert found["gone"]["error"]["code"] == "endpoint_unavailable"
    assert "model_failed" in codes(done)
    assert requests_to(llm)["retired"] <= 2
    assert done["usage"]["calls"] == 2 * ROWS + requests_to(llm)["broken"] <= 2 * ROWS + 5


def test_a_model_that_refuses_every_prompt_is_given_up(api, llm, body):
    filtered = Response(None, finish_reason="content_filter")
    llm.behaviour = answering("poor", lambda request: filtered)
    rows = ALL_ROWS[120:240]

    done = api.run(body | {"holdout": rows, "compare": [named(llm, "poor", concurrency=1)]})

    own, poor = api.result(done["id"])["models"]
    assert (own["error"], poor["score"], poor["error"]["code"]) == (None, None, "nothing_scored")
    assert requests_to(llm)["poor"] == 100 < own["rows"]


def test_the_jobs_own_model_may_be_gone(api, llm, body):
    llm.behaviour = answering("mock", lambda request: error(404, "The model was retired"))

    done = api.run(body | {"compare": [named(llm, "good"), named(llm, "poor")]})
    none = api.run(body | {"compare": [named(llm, "retired")]}, "failed")

    own, good, poor = api.result(done["id"])["models"]
    assert (own["score"], good["score"], poor["score"]) == (None, 1, score_of("poor"))
    assert (good["gain"], "retired" in own["error"]["message"]) == (None, True)
    assert done["usage"]["calls"] == 2 * ROWS
    assert "was retired" in api.get(f"/v1/jobs/{done['id']}/report").text
    assert (none["usage"]["calls"], none["error"]["message"][:17]) == (0, "No model answered")


def test_a_refused_key_pauses_the_job_once_the_others_are_scored(api, llm, body):
    def guarded(request):
        key = request.headers["authorization"]
        return by_name(request) if key == "Bearer sk-right" else error(401, f"Bad key {key}")

    with MockLlm(guarded) as other:
        locked = [named(other, name, api_key=KEY) for name in ("good", "poor")]
        others = [named(llm, "retired"), *locked, named(llm, "good", headers={"X-Team": KEY})]
        paused = api.run(body | {"compare": others}, "paused")
        so_far, sent = api.result(paused["id"])["models"], len(llm.requests)
        new_key = {"compare": [None, {"api_key": "sk-right"}]}
        ok(api.post(f"/v1/jobs/{paused['id']}/resume", json=new_key))
        done = api.wait(paused["id"])

    assert (paused["error"]["code"], paused["error"]["role"]) == ("key_refused", "compare.1")
    assert [each["score"] for each in so_far] == [score_of("mock"), None, None, None, 1]
    models = api.result(done["id"])["models"]
    assert [each["score"] for each in models[2:]] == [1, score_of("poor"), 1]
    assert (models[0], models[1], models[4]) == (so_far[0], so_far[1], so_far[4])
    assert (len(llm.requests), done["usage"]["calls"]) == (sent, 4 * ROWS)
    assert llm.requests[-1].headers["x-team"] == KEY
    assert KEY not in str([paused, done, so_far, api.every(f"/v1/jobs/{done['id']}/events")])


def test_a_model_that_goes_down_midway_is_waited_for(api, llm, body):
    def flaky(request):
        sent = requests_to(llm)
        return error(503, "Down") if sent["good"] > 4 and not sent["poor"] else by_name(request)

    llm.behaviour = answering("good", flaky)

    done = api.run(body | {"compare": [named(llm, "good", concurrency=1), named(llm, "poor")]})

    found = table(api, done)
    assert [(each["rows"], each["error"]) for each in found.values()] == [(ROWS, None)] * 3
    assert (requests_to(llm)["mock"], requests_to(llm)["poor"]) == (ROWS, ROWS)


def test_the_old_model_is_paid_for_once_as_a_rival_and_in_the_table(api, llm, body, job):
    old = named(llm, "mock", max_output_tokens=20)
    done = api.run(body | {"target_llm": named(llm, "good"), "against": job, "compare": [old]})

    assert requests_to(llm) == {"good": ROWS, "mock": ROWS}
    assert done["advice"]["gain"] == pytest.approx(-table(api, done)["mock"]["gain"])


def test_caps_and_checks_cover_every_model(api, llm, body):
    good = named(llm, "good")
    for changes, param in [
        ({"compare": [good] * 9}, "compare"),
        ({"compare": [good, {"model": "nowhere"}]}, "compare.1.base_url"),
        ({"compare": [good], "budget": {"max_cost": 5}}, "compare.0.price"),
        ({"compare": [good], "budget": {"max_calls": 2 * ROWS - 1}}, "budget.max_calls"),
        ({"recipe": "unheard-of"}, "recipe"),
    ]:
        assert refusal(api.post("/v1/jobs", json=body | changes), 422)["param"] == param
    priced = body | {"compare": [good | {"price": PRICE}]}
    one, two = (ok(api.post("/v1/jobs/estimate", json=each))["cost"] for each in (body, priced))
    assert two == pytest.approx(2 * one)


def test_the_operators_rules_hold_for_compared_models(llm, tmp_path):
    endpoints = {name: named(llm, name) for name in ("mock", "good")}
    with running(home=tmp_path, endpoints=endpoints) as service:
        api = service.tenant("team")
        job = api.run(
            least_job(llm, search={"generator": "zero-shot"}) | {"llm": {"endpoint": "mock"}}
        )
        body = {"evaluate": job["id"], "holdout": NEW}
        direct = api.post("/v1/jobs", json=body | {"compare": [named(llm, "good")]})
        assert refusal(direct, 403)["param"] == "compare.0.base_url"

        del service.context.settings.endpoints["mock"]
        done = api.run(body | {"compare": [{"endpoint": "good"}]})

        assert ("own_model_replaced" in codes(done), list(table(api, done))) == (True, ["good"])
        assert refusal(api.post("/v1/jobs", json=body), 422)["code"] == "unknown_endpoint"


def test_the_client_compares_models_on_a_named_recipe(shared_service, llm, finished_job):
    fields = {"recipe": "zero-shot", "target_llm": named(llm, "poor"), "progress": False}
    with Client(shared_service.url) as client:
        done = client.compare(finished_job["id"], NEW, [named(llm, "good")], **fields)
        assert [each.score for each in done.result.models] == [score_of("poor"), 1]
    assert [shown(request)[0] for request in llm.requests] == [[]] * 2 * ROWS
