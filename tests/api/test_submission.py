from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import codes, ok, refusal
from tests.support.tickets import ALL_ROWS, ROWS, job_body


def estimate(api, body):
    return ok(api.post("/v1/jobs/estimate", json=body))


@pytest.mark.parametrize(
    ("changes", "param", "cause"),
    [
        ({"dataset": None}, "dataset", "missing"),
        ({"llm": None}, "llm", "missing"),
        ({"llm": {"model": None}}, "llm.model", "missing"),
        ({"llm": {"base_url": "ftp://127.0.0.1"}}, "llm.base_url", "http(s)"),
        ({"target_llm": {"endpoint": "nowhere"}}, "target_llm.endpoint", "local"),
        ({"serach": {}}, "serach", "not a known field"),
        ({"search": {"shot": 3}}, "search.shot", "not a known field"),
        ({"search": {"strategy": "magic"}}, "search.strategy", "halving"),
        ({"dataset": ROWS[:4], "validation": ROWS[4:]}, "search.shots", "only 4 rows"),
        ({"dataset": 7}, "dataset", "valid"),
        ({"dataset": [1]}, "dataset.0", "is not a row"),
        ({"validation": 118}, "validation", "too few"),
        ({"validation": 0}, "validation", "at least 2"),
        ({"validation": -1}, "validation", "greater than"),
        ({"validation": ROWS, "holdout": 0}, "search.shots", "validation"),
        ({"validation": [{"other": "fields"}]}, "validation", "'text'"),
        ({"search": {"candidates": [[0, 1], [2, 120]]}}, "search.candidates", "row 120"),
        ({"search": {"candidates": [[0, -1]]}}, "search.candidates", "row -1"),
        ({"search": {"candidates": [[3, 3]]}}, "search.candidates", "twice"),
        ({"search": {"candidates": [[0, 1]], "shots": 3}}, "search.candidates", "2 rows"),
        ({"search": {"current": [500]}}, "search.current", "row 500"),
        ({"task": {"answer_field": "topic"}}, "task.answer_field", "label"),
        ({"task": {"extract": "(unclosed"}}, "task.extract", "missing )"),
        ({"budget": {"max_calls": 1}, "holdout": 0}, "budget.max_calls", "to start the search"),
        ({"budget": {"max_calls": 100_001}}, "budget.max_calls", "100000"),
        ({"budget": {"max_tokens": 50}}, "budget.max_tokens", "needs"),
        ({"budget": {"max_cost": 1}}, "llm.price", "per million"),
    ],
)
def test_a_bad_job_is_refused_with_its_cause(api, llm, changes, param, cause):
    error = refusal(api.post("/v1/jobs", json=job_body(llm, **changes)), 422)

    assert error["param"] == param
    assert cause in error["message"]
    assert not llm.requests


def test_a_budget_short_of_its_holdout_is_told_the_number_needed(api, llm):
    error = refusal(api.post("/v1/jobs", json=job_body(llm, holdout=50)), 422)

    needed = int(error["message"].split("needs ")[1].split(":")[0])
    assert estimate(api, job_body(llm, holdout=50, budget={"max_calls": needed}))["calls"] == needed
    short = job_body(llm, holdout=50, budget={"max_calls": needed - 1})
    assert refusal(api.post("/v1/jobs", json=short), 422)["code"] == "budget_too_small"


def test_the_estimate_splits_the_budget_and_shows_what_was_inferred(api, llm):
    body = {
        "dataset": ALL_ROWS,
        "llm": job_body(llm, llm={"price": {"input": 2, "output": 8}})["llm"],
    }

    found = estimate(api, body)

    assert {name: phase["calls"] for name, phase in found["phases"].items()} == {
        "search": 450,
        "generator": 150,
        "holdout": 400,
    }
    assert found["rows"] == {"pool": 120, "validation": 100, "holdout": 100}
    assert found["cost"] == pytest.approx(
        (2 * found["prompt_tokens"] + 8 * found["completion_tokens"]) / 1e6
    )
    task = found["spec"]["task"]
    assert (task["input_fields"], task["answer_field"], task["metric"]) == (
        ["text"],
        "label",
        "exact",
    )
    assert len(found["sample_prompt"]["messages"]) == 12
    assert not llm.requests


@pytest.mark.parametrize(
    ("rows", "calls", "sizes", "warned"),
    [
        (30, 1000, (10, 10, 10), {"few_rows"}),
        (12, 1000, (6, 6, 0), {"holdout_skipped"}),
        (320, 200, (195, 100, 25), set()),
        (320, 30, (220, 100, 0), {"holdout_skipped"}),
        (320, 16, (220, 100, 0), {"generator_not_compared", "holdout_skipped"}),
    ],
)
def test_defaults_shrink_to_fit_a_small_file_or_budget(api, llm, rows, calls, sizes, warned):
    body = job_body(llm, dataset=ALL_ROWS[:rows], validation=None, holdout=None)

    found = estimate(api, body | {"budget": {"max_calls": calls}})

    assert tuple(found["rows"].values()) == sizes
    assert codes(found) == warned
    assert found["calls"] <= calls


def test_flawed_rows_are_reported_and_never_shown(api, llm):
    leaked, clash = ROWS[0], ROWS[1] | {"label": ROWS[2]["label"] + "s"}
    dataset = [*ROWS[:30], ROWS[3], {"text": "No answer here", "label": " "}, clash]
    validation = [*ROWS[40:60], leaked | {"text": f" {leaked['text'].upper()}"}, ROWS[60]]

    job = api.run(job_body(llm, dataset=dataset, validation=validation, holdout=ROWS[60:63]))

    assert codes(job) >= {
        "duplicate_rows",
        "missing_answers",
        "conflicting_answers",
        "validation_rows_in_pool",
        "validation_rows_overlap",
    }
    calls = api.every(f"/v1/jobs/{job['id']}/calls")
    assert not {row for call in calls for row in call["subset"]} & {0, 30, 31}
    assert 21 not in {call["row"] for call in calls if call["split"] == "validation"}


def test_an_idempotency_key_makes_one_job(service, llm):
    def post(body):
        return service.api.post("/v1/jobs", json=body, headers={"Idempotency-Key": "once"})

    body = job_body(llm, dataset=ROWS[:20], validation=10, holdout=0, budget={"max_calls": 20})
    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(post, [body] * 4))

    assert [reply.status_code for reply in replies] == [202] * 4
    assert {ok(reply)["id"] for reply in replies} == {
        j["id"] for j in service.api.every("/v1/jobs")
    }
    assert len(service.api.every("/v1/jobs")) == 1
    assert refusal(post(body | {"validation": 9}), 409)["code"] == "idempotency_key_reused"
