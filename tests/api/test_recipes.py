"""The race through the service: what wins, what it is scored on, and what is then served."""

import random
from collections import Counter

import pytest

from tests.support import simulated
from tests.support.mock_llm import Response
from tests.support.service import ok, refusal
from tests.support.tickets import (
    ALL_ROWS,
    LABELS,
    ROWS,
    job_body,
    label_of,
    repeats,
    short_job,
    shown,
)

INPUTS = [{"text": "I was charged twice for my March invoice."}]


def default_job(llm, dataset, calls, **changes):
    return (
        job_body(llm, dataset=dataset, validation=None, holdout=None, budget={"max_calls": calls})
        | changes
    )


def test_where_retrieval_wins_it_is_served_and_the_search_gets_little(api, whole_dataset, llm):
    llm.behaviour = lambda request: (
        simulated.LABEL_OF[shown(request)[0][-1]] if shown(request)[0] else "?"
    )

    job = api.run(default_job(llm, whole_dataset, 1000))

    result, path = api.result(job["id"]), f"/v1/jobs/{job['id']}"
    assert result["recipe"]["generator"] == "learned-pool"
    assert result["recipe"] == result["recipes"][0]
    *raced, for_cascade = result["recipes"]
    assert all(each["scored_on"] and each["prompt_tokens"] for each in raced)
    assert (for_cascade["id"], for_cascade["scored_on"]) == ("knn-pool-10", 0)
    assert for_cascade["joined_on"]
    assert api.searched_calls(job["id"]) <= 100
    assert job["usage"]["calls"] == len(llm.requests) <= 1000
    assert repeats(llm) == 0
    holdout = result["holdout"]
    assert job["advice"] == holdout["advice"] and holdout["advice"]["rival"] == "knn_pool"
    assert holdout["classifier"]["score"] > 0.85
    assert holdout["baselines"]["zero_shot"]["prompt_tokens"] < holdout["selected"]["prompt_tokens"]

    calls = api.every(f"{path}/calls")
    held = sorted({call["row"] for call in calls if call["split"] == "holdout"})
    assert not any(call["row"] in call["subset"] for call in calls)
    assert not set(held) & {row for call in calls for row in call["subset"]}
    served = ok(api.post(f"{path}/prompts", json={"inputs": [ALL_ROWS[row] for row in held]}))
    # The held-out rows have joined the pool, so its ranker finds each for its own input.
    assert all(row in each["rows"] for row, each in zip(held, served["prompts"], strict=True))


def test_where_examples_hurt_none_are_served_and_every_export_is_whole(api, whole_dataset, llm):
    llm.behaviour = simulated.hurt_by_examples

    job = api.run(default_job(llm, whole_dataset, 200))

    result, path = api.result(job["id"]), f"/v1/jobs/{job['id']}"
    assert (result["recipe"]["generator"], result["recipe"]["shots"]) == ("zero-shot", 0)
    assert result["subsets"][0]["scored_on"]
    assert result["holdout"]["advice"]["outcome"] == "level"
    assert result["holdout"]["summary"].startswith("Use the prompt with no examples")
    [prompt] = ok(api.post(f"{path}/prompts", json={"inputs": INPUTS}))["prompts"]
    exported = ok(api.get(f"{path}/export?format=json"))
    assert prompt["rows"] == [] and exported["omission"] is None
    assert exported["prompt"]["messages"] == prompt["messages"][:-1]
    assert ok(api.get(f"{path}/export", params={"format": "dspy"}))["demos"] == []


def test_no_ranker_is_fitted_on_a_row_that_it_is_scored_on(api, llm):
    """Half the labels are random. A ranker that had seen a row would still know its label."""
    rng = random.Random(0)
    rows = [row | {"label": rng.choice(LABELS)} if n % 2 else row for n, row in enumerate(ALL_ROWS)]
    labels = {row["text"]: row["label"] for row in rows}
    llm.behaviour = lambda request: labels.get(["", *shown(request)[0]][-1], "?")
    search = {"generator": "learned-pool", "shots": [1, 2]}

    job = api.run(default_job(llm, rows, 260, search=search, holdout=40))

    result = api.result(job["id"])
    assert result["recipe"]["scored_on"] >= 40
    assert result["recipe"]["score"] < 0.75 and result["holdout"]["classifier"]["score"] < 0.75


def test_the_race_does_not_depend_on_the_order_of_replies_or_on_a_pause(api, dataset, llm):
    llm.behaviour, jitter = simulated.indifferent, random.Random(0)
    body = default_job(llm, dataset, 300, holdout=5)
    first = api.run(body)
    stops = {len(llm.requests) + 60, len(llm.requests) + 250}

    def pausing(request):
        if stops and len(llm.requests) >= min(stops):
            stops.discard(min(stops))
            api.post(f"/v1/jobs/{second}/pause")
        return Response(simulated.indifferent(request), delay=jitter.random() * 0.02)

    llm.behaviour = pausing
    second = api.submit(body)
    phases = []
    while (job := ok(api.get(f"/v1/jobs/{second}", params={"wait": 100})))["status"] == "paused":
        phases.append(job["phase"])
        ok(api.post(f"/v1/jobs/{second}/resume"))

    assert phases == ["search", "generator"]
    assert api.result(second) == api.result(first["id"])
    assert job["usage"]["calls"] == first["usage"]["calls"]


def test_the_smallest_budget_serves_the_recipe_that_is_usually_best(api, dataset, llm):
    job = api.run(default_job(llm, dataset, 16, holdout=0))

    assert api.result(job["id"])["recipe"]["id"] == "learned-pool-5"
    assert [warning["code"] for warning in job["warnings"]] == ["generator_not_compared"]


@pytest.mark.parametrize(
    ("shots", "counts", "size"),
    [(3, {3}, 3), ([0, 2, 8, 12], {0, 2, 8, 12}, 2), (None, {0, 2, 5}, 5)],
)
def test_shots_say_which_counts_are_raced(api, dataset, llm, shots, counts, size):
    search = {"shots": shots} if shots else {}

    job = api.run(
        job_body(llm, dataset=dataset, search=search, holdout=0, budget={"max_calls": 40})
    )

    result = api.result(job["id"])
    assert {each["shots"] for each in result["recipes"]} == counts
    assert {len(subset["rows"]) for subset in result["subsets"]} == {size}
    assert job["spec"]["search"]["shots"] == (shots or 5)


@pytest.mark.parametrize("shots", [[], [0], [-1, 2], [257], 0, [1, 2, 3, 4, 5, 6, 7]])
def test_bad_shots_are_refused(api, dataset, llm, shots):
    body = job_body(llm, dataset=dataset, search={"shots": shots})

    assert refusal(api.post("/v1/jobs", json=body), 422)["param"].startswith("search.shots")


@pytest.mark.parametrize(
    "search", [{"max_prompt_tokens": 75}, {"max_prompt_tokens": 112, "generator": "best"}]
)
def test_no_recipe_past_the_token_limit_is_chosen(api, dataset, llm, search):
    llm.behaviour = lambda request: label_of(request) if len(request.text) > 330 else "?"

    # The limits are set for an instruction of this length.
    task = {"instruction": f"Reply with exactly one of these labels: {', '.join(LABELS)}."}
    job = api.run(
        job_body(llm, dataset=dataset, task=task, search=search, budget={"max_calls": 130})
    )

    result = api.result(job["id"])
    assert result["recipe"]["prompt_tokens"] <= search["max_prompt_tokens"]
    assert result["holdout"]["selected"]["prompt_tokens"] <= search["max_prompt_tokens"]


@pytest.mark.parametrize(
    "search", [{"max_prompt_tokens": 5}, {"max_prompt_tokens": 60, "shots": 5}]
)
def test_a_token_limit_that_no_recipe_meets_is_refused(api, dataset, llm, search):
    error = refusal(api.post("/v1/jobs", json=job_body(llm, dataset=dataset, search=search)), 422)

    assert (error["code"], error["param"]) == ("no_recipe_fits", "search.max_prompt_tokens")
    assert not llm.requests


ODD_DATA = {
    "one label": [row | {"label": "billing"} for row in ROWS[:40]],
    "a label with one row": [*ROWS[:40], {"text": "Where is your office?", "label": "address"}],
    "ten rows": ROWS[:10],
    "all answers differ": [row | {"label": f"answer{n}"} for n, row in enumerate(ROWS[:40])],
    "no words": [{"text": "?" * n + "!", "label": "ab"[n % 2]} for n in range(40)],
}


@pytest.mark.parametrize("name", ODD_DATA)
def test_odd_data_gives_a_result(api, llm, name):
    llm.behaviour = lambda request: ODD_DATA[name][0]["label"]
    task = {"input_fields": ["text"], "answer_field": "label"}

    job = api.run(default_job(llm, ODD_DATA[name], 48, task=task))

    for generator in ("learned-pool", "hybrid-pool"):
        body = {"inputs": [{"text": "!"}], "generator": generator}
        [prompt] = ok(api.post(f"/v1/jobs/{job['id']}/prompts", json=body))["prompts"]
        assert len(set(prompt["rows"])) == 5


def test_any_recipe_can_be_served_exported_and_aliased(api, dataset, llm):
    job = api.run(job_body(llm, dataset=dataset, holdout=3, budget={"max_calls": 40}))
    result, path = api.result(job["id"]), f"/v1/jobs/{job['id']}"

    def rows(recipe):
        body = {"inputs": INPUTS, "recipe": recipe}
        return ok(api.post(f"{path}/prompts", json=body))["prompts"][0]["rows"]

    assert all(len(rows(each["id"])) == each["shots"] for each in result["recipes"])
    assert rows("learned-pool-5-best-first") == rows("learned-pool-5")[::-1]
    assert Counter(ROWS[row]["label"] for row in rows("learned-pool-5")) == {"billing": 5}
    ok(api.post(f"{path}/predictions", json={"inputs": INPUTS, "recipe": "knn-pool-2"}))
    assert shown(llm.requests[-1])[0] == [ROWS[row]["text"] for row in rows("knn-pool-2")]

    alias = ok(api.put("/v1/aliases/short", json={"job": job["id"], "recipe": "hybrid-pool-2"}))
    chat = {"model": "short", "messages": [{"role": "user", "content": INPUTS[0]["text"]}]}
    header = api.post("/v1/chat/completions", json=chat).headers["X-Casebook-Rows"]
    assert (alias["recipe"], header) == ("hybrid-pool-2", ",".join(map(str, rows("hybrid-pool-2"))))
    ok(api.delete("/v1/aliases/short"))

    other = next(name for name in ("best", "zero-shot") if name != result["recipe"]["id"])
    exported = ok(api.get(f"{path}/export", params={"format": "json", "recipe": other}))
    assert (exported["recipe"]["id"], exported["omission"], exported["holdout"]) == (
        other,
        None,
        None,
    )
    refusal(api.get(f"{path}/export", params={"format": "json", "recipe": "knn-pool-5"}), 422)

    for response in (
        api.post(f"{path}/prompts", json={"inputs": INPUTS, "recipe": "nope"}),
        api.get(f"{path}/export", params={"recipe": "nope"}),
        api.put("/v1/aliases/short", json={"job": job["id"], "recipe": "nope"}),
    ):
        assert "learned-pool-5" in refusal(response, 422)["message"]


def test_a_continued_job_keeps_what_the_race_found(api, dataset, llm):
    llm.behaviour = lambda request: "?" if shown(request)[0] else label_of(request)
    named = api.run(default_job(llm, dataset, 30, search={"generator": "knn-pool"}, holdout=0))

    raced = api.run(
        {"continue_from": named["id"], "search": {"generator": "auto"}, "budget": {"max_calls": 80}}
    )
    unraced = api.run({"continue_from": raced["id"], "budget": {"max_calls": 8}})

    assert api.result(raced["id"])["recipe"]["generator"] == "zero-shot"
    assert api.result(unraced["id"])["recipe"] == api.result(raced["id"])["recipe"]


def test_the_race_keeps_its_share_when_the_screen_runs_out_of_money(api, dataset, llm):
    def pausing(request):
        if len(llm.requests) == 45:
            api.post(f"/v1/jobs/{job_id}/pause")
        return simulated.indifferent(request)

    llm.behaviour = pausing
    # With labels, a cascade would take a part, and leave what it has no use for.
    job_id = api.submit(default_job(llm, dataset, 400, holdout=0, task={"labels": []}))
    api.wait(job_id, "paused")
    ok(api.post(f"/v1/jobs/{job_id}/resume", json={"budget": {"max_calls": 170}}))

    assert 160 < api.wait(job_id)["usage"]["calls"] <= 170
    assert all(each["scored_on"] for each in api.result(job_id)["recipes"])


def test_subsets_are_raced_on_other_rows_even_if_every_input_repeats(api, llm):
    search = {"generator": "best", "shots": [0, 5]}
    job = api.run(default_job(llm, ROWS[:40] * 2, 60, search=search, holdout=0))

    result, calls = api.result(job["id"]), api.every(f"/v1/jobs/{job['id']}/calls")
    top, [raced] = result["subsets"][0], [r for r in result["recipes"] if r["id"] == "best"]
    assert (
        sum(call["subset"] == top["rows"] for call in calls)
        == top["scored_on"] + raced["scored_on"]
    )
    assert raced["scored_on"]
    assert not any(call["row"] % 40 in {row % 40 for row in call["subset"]} for call in calls)


def test_the_estimate_allows_for_the_longest_prompts_that_may_be_raced(api, dataset, llm):
    def tokens(**search):
        body = job_body(llm, dataset=dataset, search=search | {"shots": [1, 20]})
        return ok(api.post("/v1/jobs/estimate", json=body))["phases"]["holdout"]["prompt_tokens"]

    assert tokens(candidates=[[0], [1]]) == tokens()


def test_replies_cut_off_by_one_cap_are_not_reused_under_another(api, dataset, llm):
    llm.behaviour = lambda request: (
        label_of(request)
        if request.body["max_tokens"] > 20
        else Response("I", finish_reason="length")
    )
    first = api.run(short_job(llm, dataset=dataset, llm={"max_output_tokens": 20}))

    second = api.run({"continue_from": first["id"], "llm": {"max_output_tokens": 50}})

    holdout = api.result(second["id"])["holdout"]
    assert [each["score"] for each in holdout["baselines"].values()] == [1, 1, 1]
    assert holdout["selected"]["score"] == 1
    assert "replies_not_inherited" in {warning["code"] for warning in second["warnings"]}
