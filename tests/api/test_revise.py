"""A revision: a job's recipes on added, fixed and removed rows, with no call."""

import json
from dataclasses import dataclass

import pytest

from app.models.embeddings import Embedder
from app.store import checkpoints, jobs
from casebook import Client, Prompter
from casebook.errors import Unavailable
from tests.support.corrections import REFUNDS, prompt_of, relabelled
from tests.support.mock_llm import MockLlm
from tests.support.service import codes, ok, refusal
from tests.support.tickets import ALL_ROWS, LABELS, ROWS, label_of, least_job

OLD = ROWS[:30]
SUBSET = [7, 2, 9]
FIXED = {"generator": "best", "candidates": [SUBSET]}
NEW = [*REFUNDS, *(relabelled(row) if n == 2 else row for n, row in enumerate(OLD) if n != 7)][::-1]
"""Of the subset, row 7 is removed and row 2 is fixed. No row keeps its number by design."""
KEY = "sk-the-first-jobs-key"


@dataclass
class Revised:
    llm: MockLlm
    first: dict
    job: dict
    calls: int


@pytest.fixture(scope="module")
def revised(api):
    with MockLlm(label_of) as llm:
        body = least_job(llm, search=FIXED, validation=4, holdout=3, llm={"api_key": KEY})
        first = api.run(body | {"budget": {"max_calls": 30}})
        before = len(llm.requests)
        job = api.run({"revise": first["id"], "dataset": NEW})
        yield Revised(llm, first, job, len(llm.requests) - before)


def revise(api, job, rows):
    return api.run({"revise": job["id"], "dataset": rows})


def test_it_makes_no_call_counts_the_changes_and_has_no_advice(api, revised):
    job = revised.job

    assert (job["kind"], job["usage"]["calls"], revised.calls) == ("revise", 0, 0)
    counts = {"added": 3, "fixed": 1, "removed": 1, "new_labels": ["refund"], "removed_labels": 0}
    assert job["spec"]["changes"] == counts
    assert job["advice"] is api.result(job["id"])["holdout"] is None
    required = api.put("/v1/aliases/unproven", json={"job": job["id"], "require": "level"})
    assert refusal(required, 409)["code"] == "no_advice"
    assert "Rows fixed" in api.get(f"/v1/jobs/{job['id']}/report").text


def test_a_fixed_subset_keeps_its_remaining_rows_corrected_and_says_so(api, revised):
    prompt = prompt_of(api, revised.job["id"], "Hello")

    system, *examples, _ = (turn["content"] for turn in prompt["messages"])
    assert examples == [*relabelled(OLD[2]).values(), *OLD[9].values()]
    assert [NEW[row] for row in prompt["rows"]] == [relabelled(OLD[2]), OLD[9]]
    assert system.endswith(f"{', '.join(sorted([*LABELS, 'refund']))}.")
    said = {each["code"]: each["message"] for each in revised.job["warnings"]}
    assert "3 fixed examples that are served, 2 remain, 1 of them" in said["subset_changed"]


def test_added_rows_are_retrieved(api, revised):
    prompt = prompt_of(api, revised.job["id"], "Give me my money back", generator="learned-pool")

    assert NEW[prompt["rows"][-1]] in REFUNDS


def test_it_serves_with_the_first_jobs_key_and_is_exported(shared_service, revised, tmp_path):
    job, row = Client(shared_service.url).job(revised.job["id"]), {"text": ALL_ROWS[200]["text"]}

    [prediction] = job.predict([row])

    assert prediction.answer == ALL_ROWS[200]["label"]
    assert revised.llm.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert Prompter.load(job.export(tmp_path / "a.casebook")).prompt(row) == job.prompts([row])[0]


def test_it_answers_a_backlog_whose_job_cannot_be_revised(api, revised):
    rows = ALL_ROWS[200:203]

    job = api.run({"predict": revised.job["id"], "dataset": [{"text": r["text"]} for r in rows]})

    lines = api.get(f"/v1/jobs/{job['id']}/output?format=jsonl").text.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == [row["label"] for row in rows]
    refused = refusal(api.post("/v1/jobs", json={"revise": job["id"], "dataset": NEW}), 409)
    assert (refused["code"], refused["param"]) == ("no_result", "revise")


def test_an_evaluation_against_the_first_job_gives_advice(api, revised):
    body = {"evaluate": revised.job["id"], "against": revised.first["id"]}

    evaluation = api.run(body | {"holdout": ALL_ROWS[200:204]})

    assert evaluation["advice"]["rival"] == "current"


def test_it_is_revised_again_and_a_label_with_no_rows_goes(shared_service, api, revised):
    job = revise(api, revised.job, [row for row in NEW if row not in REFUNDS])

    assert job["spec"]["changes"]["removed_labels"] == 1
    assert job["spec"]["task"] == revised.first["spec"]["task"]
    db = shared_service.context.db
    stored = [jobs.inputs(db, job["id"]).plan, checkpoints.result(db, job["id"])]
    assert "refund" not in json.dumps([job, *(each.model_dump(mode="json") for each in stored)])


def test_a_label_that_the_caller_stated_stays(api, llm):
    first = api.run(least_job(llm, task={"labels": LABELS}))

    job = revise(api, first, [row for row in ROWS if row["label"] == "bug"])

    assert job["spec"]["task"]["labels"] == LABELS


def test_an_excluded_row_stays_out_until_it_is_fixed(api, llm):
    first = api.run(least_job(llm, search={"exclude": [0, 1]}))

    job = revise(api, first, [OLD[0], relabelled(OLD[1]), *OLD[2:]])

    assert 0 not in prompt_of(api, job["id"], OLD[0]["text"])["rows"]
    assert 1 in prompt_of(api, job["id"], OLD[1]["text"])["rows"]
    assert "rows_still_excluded" in codes(job)


def test_an_aliass_own_recipe_is_kept(api, finished_job):
    result = api.result(finished_job["id"])
    other = next(each["id"] for each in result["recipes"] if each["id"] != result["recipe"]["id"])
    moved = {"job": finished_job["id"], "recipe": other, "force": True}
    ok(api.put("/v1/aliases/revised", json=moved))

    job = api.run({"revise": "revised", "dataset": [*ROWS, ALL_ROWS[200]]})

    kept = api.result(job["id"])
    assert kept["recipe"]["id"] == other
    assert [each["id"] for each in kept["recipes"]] == [each["id"] for each in result["recipes"]]
    assert ok(api.put("/v1/aliases/revised", json={"job": job["id"]}))["recipe"] == other
    ok(api.delete("/v1/aliases/revised"))


@pytest.mark.parametrize("new_rows", [1, 3])
def test_a_cascade_keeps_its_weights_and_asks_about_a_new_label(
    shared_service, api, cascade_job, cascade_llm, monkeypatch, new_rows
):
    monkeypatch.setattr(cascade_llm, "behaviour", lambda request: "refund")
    rows = [*(row for row in ROWS if row["label"] != "bug"), *REFUNDS[:new_rows]]

    job = revise(api, cascade_job, rows)

    db = shared_service.context.db
    before, after = (checkpoints.result(db, each["id"]) for each in (cascade_job, job))
    assert after.cascade == before.cascade.replace(new_labels=["refund"])
    old, new = (each.joins[each.cascade.recipe] for each in (before, after))
    assert new.weights == old.weights
    assert "bug" in old.said
    assert "bug" not in str(after.joins)
    inputs = [{"text": "I want my money back for the broken lamp."}, *ALL_ROWS[120:140]]
    served = ok(api.post(f"/v1/jobs/{job['id']}/predictions", json={"inputs": inputs}))
    refund, *others = served["predictions"]
    assert (refund["source"], refund["answer"]) == ("both", "refund")
    assert "classifier" in {each["source"] for each in others}


def test_an_alias_for_the_classifier_stays_one(api, cascade_job):
    moved = {"job": cascade_job["id"], "recipe": "classifier", "force": True}
    ok(api.put("/v1/aliases/free", json=moved))

    job = api.run({"revise": "free", "dataset": ROWS[1:]})

    assert ok(api.put("/v1/aliases/free", json={"job": job["id"]}))["recipe"] == "classifier"
    ok(api.delete("/v1/aliases/free"))


def test_generated_working_stays_only_for_unchanged_rows(shared_service, api, llm):
    llm.behaviour = lambda request: f"It says {request.turns[-1]!r}.\nAnswer: {label_of(request)}"
    taught = {"task": {"rationales": "generate"}, "budget": {"max_calls": 40}}
    first = api.run(least_job(llm, search={"shots": 2}, validation=2, **taught))
    db = shared_service.context.db
    before = checkpoints.working(db, first["id"])
    gone, fixed, *rest = before
    rows = [relabelled(row) if n == fixed else row for n, row in enumerate(OLD) if n != gone]

    job = revise(api, first, rows)

    after = checkpoints.working(db, job["id"])
    assert after == {rows.index(OLD[row]): before[row] for row in rest}
    assert "working_missing" in codes(job)
    assert set(prompt_of(api, job["id"], OLD[fixed]["text"])["rows"]) <= set(after)


@pytest.mark.parametrize(
    ("changes", "code", "cause"),
    [
        ({"dataset": [OLD[7], relabelled(OLD[7])]}, "too_few_rows", "Only 2 of the rows"),
        ({"dataset": OLD[10:]}, "too_few_rows", "hold none of them"),
        ({"dataset": [row | {"label": "bug"} for row in OLD]}, "too_few_rows", "only 1 of"),
        ({"dataset": [{"text": row["text"]} for row in OLD]}, "missing_field", "no field 'label'"),
        ({"dataset": [{"body": "Hi", "label": "bug"}]}, "missing_field", "no field 'text'"),
        ({"dataset": OLD, "task": {"labels": []}}, "invalid_field", "takes no `task`"),
        ({}, "missing_field", "dataset"),
    ],
)
def test_a_refusal_names_its_cause(api, revised, changes, code, cause):
    error = refusal(api.post("/v1/jobs", json={"revise": revised.first["id"], **changes}), 422)

    assert (error["code"], cause in error["message"]) == (code, True), error


def test_a_paused_revision_serves_nothing_until_it_is_resumed(api, revised, monkeypatch):
    def unloadable(_):
        raise Unavailable("embedding_model", "It could not be loaded.")

    rows = [*NEW, {"text": "A row that only a paused revision has.", "label": "bug"}]
    with monkeypatch.context() as broken:
        broken.setattr(Embedder, "load", unloadable)
        job_id = api.run({"revise": revised.first["id"], "dataset": rows}, "paused")["id"]
    assert refusal(api.get(f"/v1/jobs/{job_id}/result"), 409)["code"] == "no_result"

    ok(api.post(f"/v1/jobs/{job_id}/resume", json={"budget": {"max_calls": 5}}))

    assert api.wait(job_id)["spec"]["changes"]["added"] == 4


def test_the_estimate_counts_the_changes(api, revised):
    body = {"revise": revised.first["id"], "dataset": NEW}

    estimate = ok(api.post("/v1/jobs/estimate", json=body))

    assert (estimate["calls"], estimate["rows"]) == (0, {"pool": len(NEW)})
    assert estimate["spec"]["changes"] == revised.job["spec"]["changes"]
