"""Answering a backlog."""

import csv
import io
import json
import random
import threading

import pytest

from app.engine.calling.trials import Trials
from app.engine.predict.inputs import Inputs
from app.rows import BLOCK_ROWS
from app.serving.output import Columns
from app.serving.spreadsheets import spreadsheet_text
from app.store.tables import metadata
from casebook.answering.answerers import ByClassifier
from casebook.schemas.task import Task
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.servers import wait_until
from tests.support.service import calls_of, codes, ok, refusal
from tests.support.tickets import ALL_ROWS, ROWS, label_of, least_job, repeats, shown

NEW = [{"id": str(n), "text": row["text"]} for n, row in enumerate(ALL_ROWS[120:160])]
OURS = ["prediction", "confidence", "source", "error"]
NOTES = [{"text": f"Note number {n}", "answer": f"It is note {n} of ours."} for n in range(12)]


def output(api, job):
    reply = api.get(f"/v1/jobs/{job['id']}/output", params={"format": "jsonl"})
    assert reply.is_success, reply.text
    return [json.loads(line) for line in reply.content.splitlines()]


def as_csv(api, job):
    text = api.get(f"/v1/jobs/{job['id']}/output").text
    return list(csv.reader(io.StringIO(text, newline="")))


def error_codes(rows):
    return [row["error"] and row["error"]["code"] for row in rows]


def echo(request):
    return shown(request)[1].upper()


def resumed(api, job, status="succeeded", **budget):
    ok(api.post(f"/v1/jobs/{job['id']}/resume", json={"budget": budget}))
    return api.wait(job["id"], status)


@pytest.fixture(scope="module")
def notes_llm():
    with MockLlm(echo) as mock:
        yield mock


@pytest.fixture(scope="module")
def notes_job(api, notes_llm):
    """Its answers are free text, so a backlog needs no embedding. A judge would grade them."""
    task, search = {"metric": "judge", "reading": "whole"}, {"generator": "zero-shot"}
    return api.run(least_job(notes_llm, dataset=NOTES, validation=None, task=task, search=search))


@pytest.fixture
def notes(notes_job, notes_llm):
    notes_llm.requests.clear()
    notes_llm.behaviour = echo
    return lambda texts, **more: (
        {"predict": notes_job["id"], "dataset": [{"text": text} for text in texts]} | more
    )


def test_the_cascade_answers_as_it_does_for_predictions(api, cascade_job, cascade_llm):
    body = {"predict": cascade_job["id"], "dataset": NEW, "name": "Backlog"}
    estimate, before = ok(api.post("/v1/jobs/estimate", json=body)), len(cascade_llm.requests)

    job = api.run(body)

    rows, calls = output(api, job), len(cascade_llm.requests) - before
    served = ok(api.post(f"/v1/jobs/{cascade_job['id']}/predictions", json={"inputs": NEW}))
    assert [list(row) for row in rows] == [["id", "text", *OURS]] * len(NEW)
    for row, given, one in zip(rows, NEW, served["predictions"], strict=True):
        chance = pytest.approx(one["confidence"], abs=1e-3)
        assert list(row.values()) == [*given.values(), one["answer"], chance, one["source"], None]
    assert 0 < calls == job["usage"]["calls"] == served["usage"]["calls"] < len(NEW)
    assert (job["kind"], job["name"], job["spec"]["recipe"]) == ("predict", "Backlog", "cascade")
    assert estimate["expected"]["calls"] < estimate["calls"] == len(NEW)
    assert estimate["rows"] == {"pool": len(ROWS), "backlog": 40, "distinct": 40}
    assert NEW[0]["text"] in estimate["sample_prompt"]["text"]
    assert "40 of 40 rows answered" in api.get(f"/v1/jobs/{job['id']}/report").text
    assert job["id"] in api.get("/").text


def test_a_named_recipe_or_another_model_gets_no_cascade(api, cascade_job, llm):
    body, best = {"predict": cascade_job["id"], "dataset": NEW[:8]}, api.result(cascade_job["id"])
    alias = {"job": cascade_job["id"], "recipe": "classifier", "force": True}
    ok(api.put("/v1/aliases/backlog", json=alias))

    def sources(**changes):
        job = api.run(body | changes)
        return {row["source"] for row in output(api, job)}, job["usage"]["calls"]

    assert sources(recipe=best["recipe"]["id"]) == ({"model"}, 8)
    assert sources(target_llm={"base_url": llm.url, "model": "other"}) == ({"model"}, 8)
    assert sources(predict="backlog") == ({"classifier"}, 0)
    assert len(llm.requests) == 8
    ok(api.delete("/v1/aliases/backlog"))


def test_it_pauses_at_its_cap_and_pays_once_for_each_input(api, notes, notes_llm, monkeypatch):
    rng, held, start = random.Random(0), [], Trials.start
    monkeypatch.setattr(Trials, "start", lambda t, *a: held.append(len(t.results)) or start(t, *a))
    texts = [f"note {rng.randrange(60)}" for _ in range(2 * BLOCK_ROWS + 9)]

    job = api.run(notes(texts, budget={"max_calls": 25}), "paused")

    so_far, first_inputs = output(api, job), list(dict.fromkeys(texts))
    assert (job["error"]["code"], codes(job)) == ("out_of_budget", {"budget_short"})
    assert len(notes_llm.requests) == job["usage"]["calls"] == 25
    assert [row["text"] for row in so_far] == texts
    assert len({row["prediction"] for row in so_far} - {None}) == 25
    assert set(error_codes(so_far)) == {None, "not_answered"}
    assert job["progress"]["rows_done"] == error_codes(so_far).count(None)
    assert resumed(api, job, "paused", max_calls=40)["usage"]["calls"] == 40

    job = resumed(api, job, max_calls=200_000)

    assert [row["prediction"] for row in output(api, job)] == [text.upper() for text in texts]
    assert (len(notes_llm.requests), repeats(notes_llm)) == (len(first_inputs), 0)
    assert job["progress"]["rows_done"] == job["progress"]["rows_to_answer"] == len(texts)
    assert {(call["split"], call["score"]) for call in calls_of(api, job)} == {("backlog", None)}
    assert max(held) <= job["spec"]["llm"]["concurrency"]


def test_inputs_are_equal_only_if_their_prompts_are():
    task = Task(instruction="", input_fields=["text"], answer_field="a", context_fields=["notes"])
    row, digest = {"id": 1, "text": "Hi", "notes": "New"}, Inputs(task, ByClassifier()).digest

    assert digest(row) == digest(row | {"id": 2, "a": "known"})
    assert len({digest(row), digest(row | {"text": "hi"}), digest(row | {"notes": "Old"})}) == 3
    assert digest(row) != Inputs(task, ByClassifier(), "job_other").digest(row)


def test_a_cap_on_cost_pauses_it_too(api, notes, llm):
    llm.behaviour = echo
    priced = {"base_url": llm.url, "model": "m", "price": {"input": 1000, "output": 1}}
    body = notes([f"note {n}" for n in range(20)], target_llm=priced)
    whole = ok(api.post("/v1/jobs/estimate", json=body))["cost"]

    job = api.run(body | {"budget": {"max_cost": whole / 2}}, "paused")

    assert "`budget.max_cost`" in job["error"]["message"]
    assert 0 < job["usage"]["cost"] <= whole / 2
    assert resumed(api, job, max_cost=2 * whole)["usage"]["calls"] == len(llm.requests) == 20


def test_the_default_budget_covers_every_row_and_only_a_backlog_may_be_so_large(api, notes, llm):
    estimate = ok(api.post("/v1/jobs/estimate", json=notes(map(str, range(1500)))))
    assert estimate["spec"]["budget"]["max_calls"] > estimate["calls"] == 1500
    assert (list(estimate["phases"]), estimate["warnings"]) == (["backlog"], [])

    too_many = api.post("/v1/jobs", json=notes("a", budget={"max_calls": 25_000_001}))
    assert refusal(too_many, 422)["param"] == "budget.max_calls"
    llm.behaviour = lambda request: error(401, "Wrong key")
    other = api.run(least_job(llm), "paused")["id"]
    raised = api.post(f"/v1/jobs/{other}/resume", json={"budget": {"max_calls": 100_001}})
    assert "100000" in refusal(raised, 422)["message"]


def test_a_bad_row_gets_its_own_error(api, notes, notes_llm):
    def picky(request):
        if len(request.text) > 5000:
            return error(400, "This model's maximum context length is 900 tokens.")
        return "" if "silence" in request.text else echo(request)

    notes_llm.behaviour = picky
    body = notes(["long " * 2000, "one", "", "  ", None, "silence", "two"])
    body["dataset"].append({"other": "field"})

    job = api.run(body)

    rows = output(api, job)
    assert [row["prediction"] for row in rows] == [None, "ONE", *[None] * 4, "TWO", None]
    empty = "empty_input"
    assert error_codes(rows) == ["context_overflow", None, *[empty] * 3, "no_answer", None, empty]
    assert as_csv(api, job)[1][-1].startswith("context_overflow: ")
    assert (job["progress"]["rows_failed"], "missing_inputs" in codes(job)) == (6, True)


@pytest.mark.parametrize("way", ["inline", "posted", "small file", "large file"])
def test_a_value_past_the_limit_fails_only_its_own_row(api, notes, notes_llm, way):
    long = "long " * (600_000 if way == "large file" else 30_000)
    rows = [{"text": long, "page": ""}, {"text": "one", "page": long}, {"text": "two", "page": ""}]
    table = "text,page\n" + "".join(f"{row['text']},{row['page']}\n" for row in rows)
    upload = {"files": {"file": ("rows.csv", table)}, "data": {"backlog": "true"}}
    if way == "posted":
        upload = {"json": {"rows": rows, "backlog": True}}
    dataset = rows if way == "inline" else ok(api.post("/v1/datasets", **upload))["id"]

    job = api.run(notes([], dataset=dataset))

    found = output(api, job)
    assert [row["prediction"] for row in found] == [None, "ONE", "TWO"]
    assert error_codes(found) == ["value_too_long", None, None]
    assert [len(row["text"] + row["page"]) for row in found] == [len(long), len(long) + 3, 3]
    assert len(notes_llm.requests) == 2


def test_no_other_job_takes_a_backlogs_long_value(api, notes_job, llm):
    rows = [*NOTES, {"text": "long " * 30_000, "answer": "No."}]
    dataset = ok(api.post("/v1/datasets", json={"rows": rows, "backlog": True}))["id"]
    bodies = [
        ("dataset", least_job(llm, dataset=dataset)),
        ("dataset", {"revise": notes_job["id"], "dataset": dataset}),
        ("holdout", {"evaluate": notes_job["id"], "holdout": dataset}),
    ]

    for param, body in bodies:
        refused = refusal(api.post("/v1/jobs", json=body), 413)
        assert (refused["code"], refused["param"]) == ("value_too_long", param)
        assert "Row 12, field 'text'" in refused["message"]


def test_scattered_failures_do_not_pause_it(api, notes, notes_llm, monkeypatch):
    monkeypatch.setattr("app.engine.calling.failure_streak._MOST_FAILURES", 12)
    filtered = Response("", finish_reason="content_filter")
    notes_llm.behaviour = lambda request: filtered if "bad" in request.text else echo(request)

    job = api.run(notes(f"{word} {n}" for n in range(15) for word in ("good", "bad")))
    stopped = api.run(notes(f"bad {n}" for n in range(40)), "paused")

    assert job["progress"]["rows_failed"] == 15
    assert stopped["error"]["message"].startswith("Nothing was answered")


def test_a_cancelled_job_gives_what_it_has(api, notes, notes_llm):
    released = threading.Event()
    notes_llm.behaviour = lambda r: ("slow" not in r.text or released.wait(120)) and echo(r)
    job = {"id": api.submit(notes(["a", "b", *(f"slow {n}" for n in range(40))]))}
    wait_until(lambda: api.job(job["id"])["progress"]["rows_done"] == 2)

    ok(api.post(f"/v1/jobs/{job['id']}/cancel"))

    assert error_codes(output(api, job)) == [None, None, *["not_answered"] * 40]
    released.set()
    paid = api.job(job["id"])["usage"]["calls"]
    wait_until(lambda: error_codes(output(api, job)).count(None) == paid)
    assert 2 < paid < 42


def test_the_csv_keeps_text_as_text_and_the_callers_columns(api, notes):
    rows = [
        {"text": "=1+1", "Source": "web", "=cmd": -5},
        {"text": 'Two\nlines, "quoted"', "tags": ["é"]},
    ]
    job = api.run(notes([]) | {"dataset": rows})

    assert as_csv(api, job) == [
        ["text", "Source", "'=cmd", "tags", *(f"casebook_{name}" for name in OURS)],
        ["'=1+1", "web", "-5", "", "'=1+1", "", "model", ""],
        [rows[1]["text"], "", "", '["é"]', rows[1]["text"].upper(), "", "model", ""],
    ]
    added = ["=1+1", None, "model", None]
    assert list(output(api, job)[0].values()) == [*rows[0].values(), *added]


def test_only_what_a_spreadsheet_would_run_is_marked():
    formulas = ["=A1", "+A1", "-A1", "@SUM(A1)", "\tA", "\rA", " =1", "＝1", "-1+1", "-1\nA"]
    plain = ["a=1", "-1", "+1.5", "-1,200.50", "-2e-3", "-5%", "'quoted'", "", " a"]

    assert list(map(spreadsheet_text, formulas)) == [f"'{text}" for text in formulas]
    assert list(map(spreadsheet_text, plain)) == plain
    assert Columns.after(["error", "casebook_source"]).added[0] == "casebook_casebook_prediction"


@pytest.mark.parametrize(
    "safe",
    [
        "hi;'=1+1;",
        "'\t'=1",
        "'\r'=1",
        "'-1\n'=1",
        "a;'\"=1\";' ==1",
        "a\t'@SUM(A1)",
        "a;'-2+3+cmd|x!A0",
        'a\t\'+1&";"&NOW()',
        "Steps:\n- log in (twice)\n- pay\n=====\n=> it fails!",
        "Call me; +44 20 7946 0000; @sam; -5; a=b",
    ],
)
def test_a_formula_is_marked_wherever_a_spreadsheet_may_split_a_cell(safe):
    assert spreadsheet_text(safe.replace("'", "")) == safe


@pytest.mark.parametrize(
    ("changes", "status", "param", "cause"),
    [
        ({"dataset": [{"body": "Hi"}]}, 422, "dataset", "no field 'text'"),
        ({"dataset": [{"Where is my parcel?": "Hi"}]}, 422, "dataset", "add a header"),
        ({"recipe": "cascade"}, 422, "recipe", "no cascade"),
        ({"recipe": "classifier"}, 422, "recipe", "not labels"),
        ({"recipe": "nothing"}, 422, "recipe", "no recipe"),
        ({"llm": {"endpoint": "local"}}, 422, "llm", "`target_llm`"),
        ({"budget": {"max_cost": 1}}, 422, "target_llm.price", "needs a price"),
        ({"predict": "nobody"}, 404, "predict", "no alias nobody"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(api, notes, changes, status, param, cause):
    refused = refusal(api.post("/v1/jobs", json=notes(["a"]) | changes), status)

    assert (refused["param"], cause in refused["message"]) == (param, True), refused


def test_what_needs_a_result_points_to_the_output(api, notes, notes_job):
    job_id = api.run(notes(["a"]))["id"]
    path, inputs = f"/v1/jobs/{job_id}", {"inputs": [{"text": "a"}]}
    replies = [
        *(api.get(f"{path}/{route}") for route in ("result", "export", "sample-prompt")),
        *(api.post(f"{path}/{route}", json=inputs) for route in ("prompts", "predictions")),
        api.put("/v1/aliases/answers", json={"job": job_id, "force": True}),
        api.post("/v1/jobs", json={"evaluate": job_id, "holdout": NOTES}),
        api.post("/v1/jobs", json={"revise": job_id, "dataset": NOTES}),
        api.post("/v1/jobs", json={"predict": job_id, "dataset": NOTES}),
    ]

    for reply in replies:
        assert f"{path}/output" in refusal(reply, 409)["message"]
    assert refusal(api.get(f"{path}/checkpoint"), 409)
    assert notes_job["id"] in api.post("/v1/jobs", json={"continue_from": job_id}).text
    assert job_id not in api.get("/v1/models").text
    assert refusal(api.get(f"/v1/jobs/{notes_job['id']}/output"), 409)["code"] == "no_output"


def test_it_outlives_its_job_and_leaves_no_text_when_it_goes(service, llm):
    api, private = service.api, "Jürgen Tintenfaß wants a refund"
    search, task = {"generator": "knn-pool", "shots": 2}, {"samples": 3}
    first = api.run(least_job(llm, dataset=ROWS[:20], search=search, task=task))["id"]
    ok(api.put("/v1/aliases/tickets", json={"job": first}))
    rows = [{"text": private}, *NEW[:3]]
    body = {"predict": "tickets", "dataset": (uploaded := api.upload(rows))}
    llm.behaviour = lambda request: private if private in request.text else label_of(request)
    llm.requests.clear()
    job = api.run(body | {"budget": {"max_calls": 4}}, "paused")
    inline = api.run(body | {"dataset": rows[:1]})

    ok(api.delete("/v1/aliases/tickets"))
    ok(api.delete(f"/v1/jobs/{first}"))
    resumed(api, job, max_calls=12)

    labels = [row["label"] for row in ALL_ROWS[120:123]]
    assert [row["prediction"] for row in output(api, job)][1:] == labels
    assert len(llm.requests) == 15
    assert tables_holding(service.context.db, "Tintenfa") == {"calls", "row_blocks"}
    assert "answers" in tables_holding(service.context.db, job["id"])
    ok(api.delete(f"/v1/jobs/{inline['id']}"))
    assert refusal(api.delete(f"/v1/datasets/{uploaded}"), 409)["code"] == "dataset_in_use"
    ok(api.delete(f"/v1/datasets/{uploaded}", params={"jobs": True}))
    for trace in ("Tintenfa", job["id"], inline["id"]):
        assert tables_holding(service.context.db, trace) == set()


def tables_holding(db, text):
    with db.reading() as connection:
        return {
            name
            for name, table in metadata.tables.items()
            if text.lower() in repr(connection.execute(table.select()).all()).lower()
        }
