"""Scores and advice that do not flatter, under default settings."""

import pytest

from tests.support.mock_llm import MockLlm, Response, error
from tests.support.service import codes, ok, refusal
from tests.support.tickets import (
    ALL_ROWS,
    LABELS,
    chance,
    job_body,
    label_of,
    least_job,
    short_job,
    shown,
)

HELD_OUT = ALL_ROWS[200:220]
BLOCKED = {row["text"] for row in HELD_OUT[:8]}
LATER = ALL_ROWS[240:260]


def held_out_job(llm, **changes):
    """Scores plain KNN and its baselines on `HELD_OUT`, and chooses nothing."""
    return least_job(llm, **{"holdout": HELD_OUT, "budget": {"max_calls": 400}} | changes)


def failing(failure):
    return lambda request: failure if shown(request)[1] in BLOCKED else label_of(request)


def needs_examples(request):
    return label_of(request) if shown(request)[0] else "?"


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (error(400, "Filtered", code="content_filter"), "content_filtered"),
        (error(400, "The maximum context length is 9 tokens"), "context_overflow"),
        (error(400, "This input is not welcome"), "endpoint_refused"),
        (error(500, "It crashed"), "endpoint_unavailable"),
    ],
)
def test_a_failure_that_an_input_would_meet_again_scores_0(api, llm, failure, cause):
    llm.behaviour = failing(failure)
    blocked_last = HELD_OUT[8:] + HELD_OUT[:8]

    holdout = api.result(api.run(held_out_job(llm, holdout=blocked_last))["id"])["holdout"]

    assert (holdout["rows"], holdout["selected"]["score"]) == (20, 0.6)
    assert holdout["selected"]["failures"] == {cause: 8}
    assert f"8 {cause}" in holdout["summary"]


def test_a_reply_that_the_scorer_raises_on_scores_0(api, llm):
    def score(request):
        if request.body["reply"] == "SELEC":
            return error(500, "syntax error")
        return Response(body={"score": 1})

    llm.behaviour = failing("SELEC")
    with MockLlm(score) as scorer:
        job = api.run(held_out_job(llm, scorer={"url": f"{scorer.url}/completions"}))

    selected = api.result(job["id"])["holdout"]["selected"]
    assert (selected["score"], selected["failures"]) == (0.6, {"scorer_failed": 8})


def test_rows_lost_to_an_outage_are_unscored_and_leave_no_advice(api, llm):
    llm.behaviour = failing(error(503, "Overloaded"))

    job = api.run(held_out_job(llm))

    holdout = api.result(job["id"])["holdout"]
    assert (holdout["rows"], holdout["unscored"], holdout["selected"]["score"]) == (12, 8, 1)
    assert (job["advice"], holdout["advice"]) == (None, None)
    assert "no advice" in holdout["summary"]


def test_a_job_whose_retries_use_up_its_holdout_pauses_for_more_calls(api, llm):
    rows = ALL_ROWS[200:240]
    llm.behaviour = lambda r: error(500, "Oops") if len(llm.requests) % 2 == 0 else label_of(r)
    body = held_out_job(llm, holdout=rows, budget={"max_calls": 160})

    job = api.run(body, "paused")
    ok(api.post(f"/v1/jobs/{job['id']}/resume", json={"budget": {"max_calls": 400}}))

    assert (job["error"]["code"], job["usage"]["calls"]) == ("out_of_budget", 160)
    assert api.wait(job["id"])["advice"] is not None


def test_a_continued_job_takes_no_replies_from_another_server(api, llm):
    llm.behaviour = label_of
    first = api.run(short_job(llm, holdout=5, budget={"max_calls": 60}))
    with MockLlm(lambda request: "?") as other:
        moved = {"continue_from": first["id"], "llm": {"base_url": other.url, "model": "mock"}}
        job = api.run(moved)

    assert api.result(job["id"])["holdout"]["selected"]["score"] == 0
    assert not any(call["inherited"] for call in api.every(f"/v1/jobs/{job['id']}/calls"))
    assert "replies_not_inherited" in codes(job)


def test_each_look_at_a_holdout_widens_its_intervals(api, llm):
    llm.behaviour = needs_examples
    first = api.run(held_out_job(llm))["id"]
    child = api.run({"continue_from": first})["id"]
    sibling = api.run({"continue_from": first})["id"]
    holdouts = [api.result(job)["holdout"] for job in (first, child, sibling)]
    ok(api.delete(f"/v1/jobs/{child}"))
    holdouts.append(api.result(api.run({"continue_from": first})["id"])["holdout"])

    lows = [each["baselines"]["zero_shot"]["interval"][0] for each in holdouts]
    assert [each["looks"] for each in holdouts] == [1, 2, 3, 4]
    assert lows == sorted(set(lows), reverse=True)


def test_a_prompt_that_never_finds_the_rare_label_loses(api, llm):
    rows = [
        {"text": row["text"], "label": "fraud" if number % 12 == 0 else "ok"}
        for number, row in enumerate(ALL_ROWS)
    ]
    truth = {row["text"]: row["label"] for row in rows}

    def behaviour(request):
        exemplars, query = shown(request)
        # By the mean over rows, always saying `ok` would win.
        return "ok" if exemplars else "fraud" if chance(query) < 0.2 else truth[query]

    llm.behaviour = behaviour
    job = api.run({"dataset": rows, "llm": job_body(llm)["llm"], "budget": {"max_calls": 500}})

    result = api.result(job["id"])
    holdout = result["holdout"]
    assert (job["spec"]["task"]["average"], result["recipe"]["id"]) == ("labels", "zero-shot")
    assert holdout["selected"]["recall"]["fraud"] == 1
    assert holdout["baselines"]["knn_pool"]["score"] == 0.5
    assert "Labels weigh equally" in holdout["summary"]


def test_the_mean_over_labels_needs_labels(api, llm):
    body = short_job(llm, task={"labels": [], "average": "labels"})

    assert refusal(api.post("/v1/jobs", json=body), 422)["param"] == "task.average"


def test_an_evaluation_says_how_the_score_has_changed(api, llm):
    llm.behaviour = label_of
    job = api.run(held_out_job(llm))["id"]
    same = api.result(api.run({"evaluate": job, "holdout": LATER})["id"])["holdout"]
    llm.behaviour = lambda request: LABELS[0]
    fallen = api.result(api.run({"evaluate": job, "holdout": LATER})["id"])["holdout"]

    earlier = fallen["earlier"]
    assert (earlier["score"], earlier["change"]) == (1, fallen["selected"]["score"] - 1)
    assert earlier["interval"][0] < earlier["change"] < earlier["interval"][1] < 0
    assert "fell from 100%" in fallen["summary"]
    assert (same["earlier"]["change"], "fell" in same["summary"]) == (0, False)


@pytest.mark.parametrize(
    ("behaviour", "rows", "is_claimed"),
    [(label_of, 4, False), (label_of, 50, True), (needs_examples, 50, False)],
)
def test_examples_are_called_useless_only_with_the_rows_to_show_it(
    api, llm, behaviour, rows, is_claimed
):
    llm.behaviour = behaviour

    job = api.run(held_out_job(llm, holdout=ALL_ROWS[200 : 200 + rows]))

    assert ("examples_cannot_help" in codes(job)) == is_claimed


def test_an_alias_with_a_recipe_goes_by_that_recipes_own_score(api, llm):
    llm.behaviour = needs_examples
    search = {"generator": "knn-pool", "shots": [0, 2, 5]}
    job = api.run(held_out_job(llm, search=search, budget={"max_calls": 110}))["id"]

    def moved(**body):
        return api.put("/v1/aliases/by-recipe", json={"job": job, **body})

    assert refusal(moved(recipe="zero-shot"), 409)["code"] == "job_behind"
    assert [w["code"] for w in ok(moved(recipe="zero-shot", force=True))["warnings"]] == [
        "job_behind"
    ]
    evaluation = api.run({"evaluate": "by-recipe", "holdout": LATER[:3]})["id"]
    assert refusal(moved(job=evaluation), 409)["code"] == "job_behind"
    assert ok(moved(recipe="knn-pool-5"))["warnings"] == []
    assert refusal(moved(recipe="knn-pool-5", require="ahead"), 409)["code"] == "advice_too_weak"


def test_a_cancelled_job_is_promoted_only_by_force(api, llm):
    llm.behaviour = lambda r: error(402, "No credit") if len(llm.requests) > 17 else label_of(r)
    job = api.run(job_body(llm, holdout=0, llm={"concurrency": 1}), "paused")["id"]
    ok(api.post(f"/v1/jobs/{job}/cancel"))

    refused = refusal(api.put("/v1/aliases/untested", json={"job": job}), 409)

    assert (refused["code"], "`force`" in refused["message"]) == ("job_not_succeeded", True)
    assert api.get("/v1/aliases/untested").status_code == 404
    assert ok(api.put("/v1/aliases/untested", json={"job": job, "force": True}))["job"] == job
