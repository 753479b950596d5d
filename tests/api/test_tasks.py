"""Whole jobs on the kinds of task that need more than one call or one model."""

import json
import re
from collections import Counter, defaultdict
from itertools import count

import pytest

from tests.support.mock_llm import MockLlm, Response, error
from tests.support.service import calls_of, codes, running
from tests.support.tickets import (
    LABELS,
    ROWS,
    chance,
    job_body,
    label_of,
    learner,
    repeats,
    short_job,
    shown,
)

SUMS = [
    {"question": f"What is {a} plus {b}?", "answer": f"{a} + {b} = {a + b}\n#### {a + b}"}
    for a in range(990, 998)
    for b in range(5, 10)
]


def test_worked_answers_need_only_the_metric(api, llm):
    def add(request):
        a, b = map(int, re.findall(r"\d+", shown(request)[1]))
        return f"<think>It might be 7.</think>I add {a} and {b}.\nThe answer is {a + b:,}."

    llm.behaviour = add

    job = api.run(short_job(llm, dataset=SUMS, task={"metric": "number"}))

    assert job["spec"]["task"]["labels"] == []
    assert {call["score"] for call in calls_of(api, job)} == {1}
    assert "\n#### " in llm.requests[0].turns[2]


def test_samples_are_voted_over_and_each_is_a_call(api, dataset, llm):
    asked = defaultdict(count)

    def right_two_times_in_three(request):
        return "no idea" if next(asked[request.text]) == 0 else label_of(request)

    llm.behaviour = right_two_times_in_three

    job = api.run(short_job(llm, dataset=dataset, task={"samples": 3}, budget={"max_calls": 90}))

    assert job["usage"]["calls"] == len(llm.requests) <= 90
    assert set(Counter(request.text for request in llm.requests).values()) == {3}
    assert {request.body["temperature"] for request in llm.requests} == {0.7}
    result = api.result(job["id"])
    assert result["subsets"][0]["score"] == result["holdout"]["selected"]["score"] == 1


def test_a_judges_calls_count_in_the_budget(api, dataset, llm):
    def grade(request):
        case = json.JSONDecoder().raw_decode(request.turns[-1])[0]
        return "correct" if case["reference"] == case["candidate"] else "incorrect"

    with MockLlm(grade) as judge:
        judge_llm = {"base_url": judge.url, "model": "judge"}
        body = short_job(llm, dataset=dataset, task={"metric": "judge"}, judge_llm=judge_llm)
        job = api.run(body | {"budget": {"max_calls": 70}})

    assert job["usage"]["calls"] == len(llm.requests) + len(judge.requests) <= 70
    assert len(llm.requests) == len(judge.requests)
    assert {(c["judge"], c["score"]) for c in calls_of(api, job)} == {
        (False, None),
        (True, 0),
        (True, 1),
    }


def test_the_search_runs_on_one_model_and_the_holdout_on_the_target(api, dataset, llm):
    with MockLlm(label_of) as target:
        target_llm = {"base_url": target.url, "model": "large", "api_key": "target-key"}
        job = api.run(short_job(llm, dataset=dataset, target_llm=target_llm))

    by_split = Counter(call["split"] for call in calls_of(api, job))
    assert by_split == {"validation": len(llm.requests), "holdout": len(target.requests)}
    assert api.result(job["id"])["holdout"]["selected"]["score"] == 1
    assert not any("authorization" in request.headers for request in llm.requests)


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (error(404, "The model `mock` does not exist"), "failed"),
        (error(401, "Incorrect API key provided"), "paused"),
        (error(429, "You exceeded your current quota", type="insufficient_quota"), "paused"),
    ],
)
@pytest.mark.parametrize("role", ["llm", "target_llm"])
def test_a_wrong_model_or_key_stops_the_job_within_a_few_calls(
    api, dataset, llm, answer, status, role
):
    with MockLlm(lambda request: answer) as wrong:
        body = job_body(llm, dataset=dataset, **{role: {"base_url": wrong.url, "model": "mock"}})
        job = api.run(body, status)

    assert answer.body["error"]["message"] in job["error"]["message"]
    assert len(wrong.requests) <= 6
    assert job["usage"]["calls"] == len(llm.requests) == 0


def test_refused_settings_are_learnt_once_and_cost_nothing(api, dataset, llm):
    def strict(request):
        if "max_tokens" in request.body:
            message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            return error(400, message, param="max_tokens")
        return learner(request)

    llm.behaviour = strict

    job = api.run(short_job(llm, dataset=dataset))

    assert job["usage"]["calls"] == len(llm.requests) - 1 == len(calls_of(api, job))


def test_a_filtered_call_scores_0(api, dataset, llm):
    def filtering(request):
        blocked = chance(shown(request)[1]) < 0.2
        return Response(None, finish_reason="content_filter") if blocked else label_of(request)

    llm.behaviour = filtering

    job = api.run(job_body(llm, dataset=dataset, holdout=3, budget={"max_calls": 60}))

    assert "content_filtered" in codes(job)
    scores = {(call["score"], call["error"] is None) for call in calls_of(api, job)}
    assert scores == {(0, False), (1, True)}


@pytest.mark.parametrize("stated", [True, False])
def test_a_subset_that_overflows_is_unusable_and_its_calls_go_to_others(api, llm, stated):
    def long(row):
        return row | {"text": row["text"] + " and so on" * 200}

    too_long = error(400, "This model's maximum context length is 400 tokens")
    llm.behaviour = lambda request: too_long if len(request.text) > 1500 else learner(request)
    body = job_body(
        llm,
        dataset=[*map(long, ROWS[:4]), *ROWS[4:30]],
        validation=[long(ROWS[30]), *ROWS[31:50]],
        holdout=0,
        llm={"context_tokens": 400} if stated else {},
        search={"generator": "best"},
    )

    job = api.run(body)

    assert "context_overflow" in codes(job)
    assert 130 < job["usage"]["calls"] <= 160
    assert all(min(subset["rows"]) >= 4 for subset in api.result(job["id"])["subsets"])
    assert stated == all(len(request.text) <= 1500 for request in llm.requests)


def test_a_slow_pattern_fails_the_job_and_keeps_the_reply(api, dataset, llm):
    llm.behaviour = lambda request: "a" * 5000 + "!"

    job = api.run(job_body(llm, dataset=dataset, task={"extract": r"^(a|aa)+\1(a*)*$"}), "failed")

    assert job["error"]["code"] == "slow_pattern"
    assert len(calls_of(api, job)) == len(llm.requests) <= 8


def test_a_slow_pattern_does_not_cost_the_job_its_lease(tmp_path, llm):
    llm.behaviour = lambda request: "a" * 5000 + "!" if len(llm.requests) > 1 else "aa"
    changes = {"task": {"extract": r"^(a|aa)+\1(a*)*$"}, "llm": {"concurrency": 16}}

    with running(home=tmp_path, lease_seconds=3) as service:
        job = service.api.run(job_body(llm, dataset=ROWS[:60], **changes), "failed")

    assert (job["error"]["code"], repeats(llm)) == ("slow_pattern", 0)


def test_a_job_runs_on_the_local_model(api, dataset):
    body = {
        "dataset": dataset,
        "validation": 10,
        "holdout": 0,
        "task": {"format": "text"},
        "llm": {"endpoint": "local"},
        "search": {"shots": 2},
        "budget": {"max_calls": 20},
    }

    job = api.run(body)

    assert job["usage"]["calls"] == 20
    assert job["spec"]["llm"]["model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert {call["answer"] for call in calls_of(api, job)} & set(LABELS)
