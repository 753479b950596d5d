import threading
import time

from tests.support.mock_llm import MockLlm, Response, error
from tests.support.openai_calls import KEY
from tests.support.service import ok, refusal, running
from tests.support.tickets import ALL_ROWS, label_of, least_job, shown

NEW = ALL_ROWS[-12:]


def post(api, job, inputs=NEW, **fields):
    return api.post(f"/v1/jobs/{job}/predictions", json={"inputs": inputs, **fields})


def predictions(api, job, inputs=NEW, **fields):
    return ok(post(api, job, inputs, **fields))["predictions"]


def own(llm, **fields):
    return {"base_url": llm.url, "model": "own", **fields}


def test_each_input_gets_its_answer_outside_the_budget(api, job, upstream):
    upstream.behaviour = lambda request: f"**{label_of(request).upper()}**."
    spent = api.job(job)["usage"]
    body = {"inputs": NEW, "generator": "knn-pool"}
    served = ok(api.post(f"/v1/jobs/{job}/prompts", json=body))["prompts"]

    found = predictions(api, job, generator="knn-pool")

    assert [each["answer"] for each in found] == [row["label"] for row in NEW]
    assert found[0]["reply"] == f"**{NEW[0]['label'].upper()}**."
    assert [each["rows"] for each in found] == [prompt["rows"] for prompt in served]
    sent = [request.body["messages"] for request in upstream.requests]
    assert sorted(sent, key=str) == sorted((prompt["messages"] for prompt in served), key=str)
    assert api.job(job)["usage"] == spent


def test_samples_are_voted_over(api, job, upstream):
    replies = iter(["bug", "Billing.", "", "", "billing"])
    upstream.behaviour = lambda request: next(replies)

    (found,) = predictions(api, job, NEW[:1], samples=5)

    assert (found["answer"], found["reply"] in ("Billing.", "billing")) == ("billing", True)
    assert [request.body["temperature"] for request in upstream.requests] == [0.7] * 5


def test_the_tasks_samples_and_the_target_model_are_the_defaults(api, run_job, upstream, llm):
    changes = {"task": {"samples": 2}, "budget": {"max_calls": 40}}
    job = run_job(**changes, target_llm=own(llm, api_key="target-key"))

    predictions(api, job, NEW[:3])

    assert [request.headers["authorization"] for request in llm.requests] == [
        "Bearer target-key"
    ] * 6
    assert upstream.requests == []


def test_the_callers_own_model_gets_none_of_the_jobs_secrets(api, job, upstream, llm):
    predictions(api, job, NEW[:1], llm=own(llm))
    predictions(api, job, NEW[:1], llm=own(llm, api_key="one"))
    predictions(api, job, NEW[:1], llm=own(llm, api_key="two"))

    keys = [request.headers.get("authorization") for request in llm.requests]
    assert (keys, upstream.requests) == ([None, "Bearer one", "Bearer two"], [])


def test_with_keys_only_allowed_hosts_are_called(tmp_path, llm):
    with MockLlm() as other:
        with running(home=tmp_path, allowed_llm_hosts=[f"127.0.0.1:{llm.port}"]) as service:
            api = service.tenant("ours")
            job = api.run(least_job(llm))["id"]
            predictions(api, job, llm=own(llm))
            assert refusal(post(api, job, llm=own(other)), 403)["param"] == "llm.base_url"
            refusal(post(service.tenant("theirs"), job), 404)
        assert other.requests == []

    with running(home=tmp_path) as service:
        api, chat = service.tenant("ours"), [{"role": "user", "content": "a"}]
        refusal(post(api, job), 403)
        refusal(api.post("/v1/chat/completions", json={"model": job, "messages": chat}), 403)


def test_a_wrong_key_costs_one_call(api, job, llm):
    llm.behaviour = lambda request: error(401, f"Wrong key {KEY}")

    problem = refusal(post(api, job, samples=5, llm=own(llm, api_key=KEY)), 502)

    assert (problem["code"], len(llm.requests)) == ("key_refused", 1)
    assert "Wrong key [secret]" in problem["message"]


def test_replies_that_were_paid_for_outlive_a_failure(api, job, llm):
    llm.behaviour = lambda request: "bug" if len(llm.requests) <= 3 else error(402, "No credit")

    found = predictions(api, job, llm=own(llm, concurrency=1))

    assert [each["answer"] for each in found] == ["bug"] * 3 + [None] * 9
    assert {each["error"]["code"] for each in found[3:]} == {"out_of_credit"}
    assert len(llm.requests) == 4


def test_one_filtered_input_does_not_fail_the_others(api, job, upstream):
    filtered = Response(finish_reason="content_filter")
    upstream.behaviour = lambda r: filtered if shown(r)[1] == NEW[0]["text"] else "bug"

    first, *rest = predictions(api, job)

    assert (first["reply"], first["error"]["code"]) == (None, "content_filtered")
    assert {each["answer"] for each in rest} == {"bug"}
    assert refusal(post(api, job, NEW[:1]), 400)["code"] == "content_filtered"


def test_a_failure_that_may_pass_is_retried(api, job, upstream):
    replies = iter([error(429, "Slow down"), error(503, "Busy"), "bug"])
    upstream.behaviour = lambda request: next(replies)
    assert predictions(api, job, NEW[:1])[0]["answer"] == "bug"


def test_calls_fill_the_concurrency_and_no_more(api, job, llm):
    predictions(api, job, NEW[:1], llm=own(llm, concurrency=4))
    four = threading.Barrier(4, timeout=60)
    llm.behaviour = lambda request: Response(str(four.wait()), delay=0.02)

    predictions(api, job, llm=own(llm, concurrency=4))

    assert (llm.peak, len(llm.requests)) == (4, 13)


def test_calls_keep_to_the_requests_per_minute(api, job, llm):
    started = time.monotonic()
    predictions(api, job, NEW[:3], samples=2, llm=own(llm, requests_per_minute=600))
    # Lower bounds only, which a slow machine cannot break.
    arrivals = sorted(request.time - started for request in llm.requests)
    assert [at >= 0.1 * n for n, at in enumerate(arrivals)] == [True] * 6


def test_a_slow_pattern_leaves_the_reply(api, run_job, upstream):
    job = run_job(task={"extract": r"^(?:(?:z|zz)+)+y|(\w+)$"})
    upstream.behaviour = lambda request: "z" * 200

    (found,) = predictions(api, job, NEW[:1])

    assert (found["reply"], found["error"]["code"]) == ("z" * 200, "slow_pattern")
