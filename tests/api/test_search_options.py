import threading
from random import Random

import pytest

from tests.support.mock_llm import Response
from tests.support.service import codes, ok, refusal
from tests.support.tickets import (
    ALL_ROWS,
    ROWS,
    job_body,
    label_of,
    learner,
    repeats,
    short_job,
    shown,
)

STRATEGIES = ["case", "case-paper", "halving"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_decisions_do_not_depend_on_the_order_of_replies(api, dataset, llm, strategy):
    search = {"strategy": strategy, "generator": "best"}
    body = job_body(llm, dataset=dataset, holdout=2, search=search, budget={"max_calls": 110})
    first = api.run(body)
    assert first["usage"]["calls"] == len(llm.requests) <= 110
    assert repeats(llm) == 0

    jitter = Random(0)
    llm.behaviour = lambda request: Response(learner(request), delay=jitter.random() * 0.03)
    second = api.run(body)

    assert api.decisions(first["id"]) == api.decisions(second["id"])
    assert api.result(first["id"]) == api.result(second["id"])
    assert ok(api.get(f"/v1/jobs/{first['id']}/checkpoint"))["top"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_only_the_candidates_are_searched_in_their_own_order(api, dataset, llm, strategy):
    candidates = [[9, 2, 5], [0, 1, 2], [119, 3, 4]]
    search = {"strategy": strategy, "candidates": candidates, "generator": "best"}

    job = api.run(job_body(llm, dataset=dataset, holdout=0, validation=10, search=search))

    assert job["stop_reason"] in ("converged", "exhausted")
    assert sorted(subset["rows"] for subset in api.result(job["id"])["subsets"]) == sorted(
        candidates
    )
    texts = [[ROWS[row]["text"] for row in subset] for subset in candidates]
    assert all(shown(request)[0] in texts for request in llm.requests)
    assert api.result(job["id"])["holdout"] is None


def test_a_pool_whose_subsets_run_out_ends_as_exhausted(api, llm):
    body = job_body(llm, dataset=ROWS[:3], validation=ROWS[3:13], holdout=0, search={"shots": 2})

    job = api.run(body)

    assert job["stop_reason"] == "exhausted"
    assert job["usage"]["calls"] <= 60


def test_the_current_subset_is_tried_first_and_is_a_baseline(api, dataset, llm):
    job = api.run(short_job(llm, dataset=dataset, search={"current": [7, 3]}))

    assert api.decisions(job["id"])[0][1] == [7, 3]
    assert api.result(job["id"])["holdout"]["baselines"].keys() >= {"current", "zero_shot"}


def test_the_top_subset_is_raced_on_rows_that_it_was_not_chosen_on(api, dataset, llm):
    search = {"generator": "best", "shots": [0, 5]}
    job = api.run(
        job_body(llm, dataset=dataset, search=search, holdout=0, budget={"max_calls": 60})
    )

    result, calls = api.result(job["id"]), api.every(f"/v1/jobs/{job['id']}/calls")
    top = result["subsets"][0]
    [raced] = [each for each in result["recipes"] if each["id"] == "best"]
    of_top = [call for call in calls if call["subset"] == top["rows"]]
    assert len(of_top) == top["scored_on"] + raced["scored_on"] > top["scored_on"]


def test_a_job_whose_first_replies_are_all_wrong_pauses_until_resumed(api, dataset, llm):
    llm.behaviour = lambda request: "As a language model I cannot say."

    job = api.run(job_body(llm, dataset=dataset, holdout=2, budget={"max_calls": 180}), "paused")

    assert job["error"]["code"] == "all_replies_wrong"
    assert "As a language model" in job["error"]["message"]
    assert "task.extract" in job["error"]["message"]
    assert 100 <= job["usage"]["calls"] <= 130
    ok(api.post(f"/v1/jobs/{job['id']}/resume"))
    assert api.wait(job["id"])["usage"]["calls"] == len(llm.requests) > 150
    assert repeats(llm) == 0


def test_a_model_that_is_always_right_gets_a_warning_and_no_claim(api, dataset, llm):
    llm.behaviour = label_of

    held_out = ALL_ROWS[200:300]
    job = api.run(job_body(llm, dataset=dataset, holdout=held_out, budget={"max_calls": 500}))

    assert "examples_cannot_help" in codes(job)
    holdout = api.result(job["id"])["holdout"]
    assert (holdout["advice"]["outcome"], holdout["advice"]["gain"]) == ("level", 0)
    assert holdout["summary"].startswith("Use the prompt with no examples")


def test_a_long_poll_ends_at_its_deadline_and_a_finished_job_cannot_be_steered(api, dataset, llm):
    gate = threading.Event()
    llm.behaviour = lambda request: gate.wait(60) and learner(request)
    path = f"/v1/jobs/{api.submit(short_job(llm, dataset=dataset))}"

    assert ok(api.get(path, params={"wait": 0.2}))["status"] in ("queued", "running")
    for part in ("result", "checkpoint"):
        assert "?wait=" in refusal(api.get(f"{path}/{part}"), 409)["message"]
    gate.set()

    assert ok(api.get(path, params={"wait": 100}))["status"] == "succeeded"
    for action in ("cancel", "pause", "resume"):
        assert "succeeded" in refusal(api.post(f"{path}/{action}"), 409)["message"]
    events = api.every(f"{path}/events", limit=7)
    changes = [e["data"][e["type"]] for e in events if e["type"] in ("status", "phase")]
    assert changes == ["queued", "running", "search", "generator", "holdout", "succeeded"]
