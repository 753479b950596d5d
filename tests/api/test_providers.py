"""Whole jobs on mocks of real providers: true scores, true costs, and an end to every job."""

import pytest

from tests.support.mock_llm import MockLlm, Response, error
from tests.support.providers import (
    THINKING,
    groq,
    hidden_thinker,
    ollama,
    openai_reasoner,
    vllm,
)
from tests.support.service import calls_of, codes, ok, running
from tests.support.tickets import ROWS, chance, job_body, label_of, learner, short_job, shown

FILTERED = Response("I", finish_reason="content_filter: PROHIBITED_CONTENT")
TOO_LONG = error(400, "This model's maximum context length is 40 tokens")


def served(api, job, text):
    """The answer by `/predictions`, and by the drop-in route."""
    found = ok(api.post(f"/v1/jobs/{job['id']}/predictions", json={"inputs": [{"text": text}]}))
    chat = {"model": job["id"], "messages": [{"role": "user", "content": text}]}
    [choice] = ok(api.post("/v1/chat/completions", json=chat))["choices"]
    return found["predictions"][0]["answer"], choice["message"]["content"]


@pytest.mark.parametrize(
    "provider",
    [
        hidden_thinker(label_of),
        openai_reasoner(label_of),
        vllm(hidden_thinker(label_of), context=4096),
        groq(hidden_thinker(label_of), limit=3000),
    ],
    ids=["Gemini", "OpenAI", "vLLM", "Groq"],
)
def test_a_perfect_model_that_thinks_scores_1_and_is_served(api, dataset, llm, provider):
    llm.behaviour = provider

    job = api.run(short_job(llm, dataset=dataset))

    assert {call["score"] for call in calls_of(api, job)} == {1}
    assert len(llm.requests) <= 43
    assert served(api, job, ROWS[0]["text"]) == (ROWS[0]["label"],) * 2


def test_a_long_input_is_served_although_the_jobs_cap_no_longer_fits(api, dataset, llm):
    llm.behaviour = vllm(hidden_thinker(lambda request: "bug"), context=6000)
    job = api.run(short_job(llm, dataset=dataset, search={"generator": "best"}))
    chat = {"model": job["id"], "messages": [{"role": "user", "content": "word " * 2400}]}

    [choice] = ok(api.post("/v1/chat/completions", json=chat))["choices"]

    assert choice["message"]["content"] == "bug"
    assert api.post("/v1/chat/completions", json=chat | {"max_tokens": 4096}).status_code == 400


def test_hidden_thinking_counts_against_the_cost_cap(api, dataset, llm):
    llm.behaviour = hidden_thinker(learner)
    model = {"price": {"input": 0, "output": 10}, "concurrency": 1}
    one_call = (THINKING + 10) * 10 / 1e6

    job = api.run(job_body(llm, dataset=dataset, llm=model, budget={"max_cost": 0.6}))

    assert (len(llm.requests) - 2) * one_call < job["usage"]["cost"] <= 0.6


def test_a_job_whose_replies_are_all_filtered_says_so(api, dataset, llm):
    llm.behaviour = lambda request: FILTERED

    job = api.run(job_body(llm, dataset=dataset, budget={"max_calls": 1000}), "paused")

    assert job["error"]["code"] == "nothing_scored"
    assert "content filter" in job["error"]["message"]
    assert {call["score"] for call in calls_of(api, job)} == {0}
    assert 100 <= len(llm.requests) <= 110


def test_filtered_calls_are_not_counted_among_the_wrong_replies(api, dataset, llm):
    llm.behaviour = lambda request: FILTERED if chance(request.text) < 0.5 else "No idea."

    job = api.run(job_body(llm, dataset=dataset, budget={"max_calls": 400}), "paused")

    wrong = sum(call["score"] == 0 and not call["error"] for call in calls_of(api, job))
    assert job["error"]["code"] == "all_replies_wrong"
    assert 100 <= int(job["error"]["message"].split()[4]) <= wrong
    assert "No idea." in job["error"]["message"]


@pytest.mark.parametrize(
    "provider",
    [lambda request: TOO_LONG, groq(hidden_thinker(label_of), limit=600)],
    ids=["too long", "no room to think"],
)
def test_a_job_whose_every_prompt_is_refused_stops(api, dataset, llm, provider):
    llm.behaviour = provider

    job = api.run(job_body(llm, dataset=dataset, budget={"max_calls": 1000}), "paused")

    assert job["error"]["code"] == "nothing_scored"
    assert "search.shots" in job["error"]["message"]
    assert len(llm.requests) < 600


def test_a_job_in_which_most_subsets_overflow_goes_on(api, dataset, llm):
    llm.behaviour = lambda request: (
        TOO_LONG if chance(shown(request)[0]) < 0.8 else label_of(request)
    )

    only_search = {"holdout": 0, "search": {"generator": "best"}, "budget": {"max_calls": 80}}
    job = api.run(job_body(llm, dataset=dataset, **only_search))

    assert sum(call["error"] is not None for call in calls_of(api, job)) > 100
    assert api.result(job["id"])["subsets"][0]["score"] == 1


def test_a_holdout_that_scores_nothing_stops_and_can_be_resumed(api, dataset, llm):
    with MockLlm(lambda request: FILTERED) as target:
        big = {"base_url": target.url, "model": "big"}
        body = job_body(llm, dataset=dataset, holdout=40, target_llm=big, budget={"max_calls": 200})
        job = api.run(body, "paused")
        assert (job["phase"], job["error"]["code"]) == ("holdout", "nothing_scored")

        ok(api.post(f"/v1/jobs/{job['id']}/resume"))

        assert api.wait(job["id"])["advice"]["outcome"] == "unclear"
        selected = api.result(job["id"])["holdout"]["selected"]
        assert (selected["score"], selected["failures"]) == (0, {"content_filtered": 40})


def test_failures_are_counted_across_a_jobs_slices(api, dataset, llm):
    no_credit = error(402, "No credit")
    llm.behaviour = lambda request: FILTERED if len(llm.requests) <= 70 else no_credit
    job = api.run(job_body(llm, dataset=dataset, budget={"max_calls": 1000}), "paused")
    llm.behaviour = lambda request: FILTERED

    ok(api.post(f"/v1/jobs/{job['id']}/resume"))

    assert api.wait(job["id"], "paused")["usage"]["calls"] <= 110


@pytest.mark.parametrize("name", ["X-Team", "X-Api-Key"])
def test_a_header_that_is_also_a_label_changes_no_score_or_answer(api, dataset, llm, name):
    llm.behaviour = label_of
    text = next(row["text"] for row in ROWS if row["label"] == "shipping")

    job = api.run(short_job(llm, dataset=dataset, llm={"headers": {name: "shipping"}}))

    calls = calls_of(api, job)
    assert {call["score"] for call in calls} == {1}
    assert "shipping" in {call["answer"] for call in calls}
    assert served(api, job, text) == ("shipping", "shipping")


def test_a_reply_is_scored_as_written_and_stored_without_its_secrets(tmp_path, llm):
    key, token = "sk-Never-Stored-1234", "t0ken-never-stored"
    llm.behaviour = lambda request: f"{key} {token} said {label_of(request)}"
    secrets = {"api_key": key, "headers": {"X-Org": token}}
    # It matches only a reply that is not masked.
    task = {"extract": r"stored said (\w+)"}

    with running(home=tmp_path) as service:
        job = service.api.run(short_job(llm, llm=secrets, task=task))
        assert {call["score"] for call in calls_of(service.api, job)} == {1}

    stored = b"".join(file.read_bytes() for file in tmp_path.glob("casebook.db*"))
    assert b"[secret] [secret] said" in stored
    assert b"never-stored" not in stored.lower()


@pytest.mark.parametrize(("context", "cut"), [(900, True), (9000, False)])
def test_a_small_silent_cut_is_noticed(api, llm, context, cut):
    def padded(row):
        return row | {"text": row["text"] + " nevertheless" * int(30 + 50 * chance(row["text"]))}

    llm.behaviour = ollama(lambda request: "bug", context)
    rows = {"dataset": [*map(padded, ROWS[:30])], "validation": ROWS[30:50], "holdout": ROWS[50:60]}

    job = api.run(job_body(llm, **rows, budget={"max_calls": 80}))

    assert ("prompt_cut" in codes(job)) is cut
