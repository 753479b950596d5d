"""Other tools' exports, from the upload to a served prompt."""

import json

import pytest

from tests.support.service import ok, refusal
from tests.support.tickets import ROWS, job_body, label_of, shown

SYSTEM = {"role": "system", "content": "Route the ticket."}
GREETING = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Yes?"}]
SMALL = {"validation": 10, "holdout": 0, "budget": {"max_calls": 20}}
NEW = "Where is my parcel?"


def chat(text, label=None):
    answer = [{"role": "assistant", "content": label}] if label else []
    return {"messages": [SYSTEM, {"role": "user", "content": text}, *answer]}


def example(text, label=None):
    return {"inputs": {"question": text}, "outputs": {"team": label}}


def upload(api, make):
    content = "\n".join(json.dumps(make(row["text"], row["label"])) for row in ROWS[:25])
    return ok(api.post("/v1/datasets", files={"file": ("export.jsonl", content)}))["id"]


@pytest.mark.parametrize(("make", "field"), [(chat, "messages.user"), (example, "inputs.question")])
def test_an_export_is_searched_and_served_nested_or_flat(api, llm, make, field):
    llm.behaviour = label_of
    job = api.run(job_body(llm, dataset=upload(api, make), **SMALL, search={"generator": "best"}))
    url, inputs = f"/v1/jobs/{job['id']}", {"inputs": [make(NEW), {field: NEW}]}

    assert job["spec"]["task"]["input_fields"] == [field]
    assert {call["score"] for call in api.every(f"{url}/calls")} == {1}
    assert llm.requests[0].turns[0].startswith(SYSTEM["content"]) == (make is chat)
    nested, flat = ok(api.post(f"{url}/prompts", json=inputs))["prompts"]
    assert nested == flat
    assert flat["messages"][-1] == {"role": "user", "content": NEW}
    ok(api.post(f"{url}/predictions", json=inputs))
    assert shown(llm.requests[-1])[1] == NEW
    assert "{" + field.replace(".", "_") + "}" in api.get(f"{url}/export?format=langchain").text
    assert field in refusal(api.post(f"{url}/prompts", json={"inputs": [{}]}), 422)["message"]


def test_a_path_that_no_row_has_is_refused_with_those_that_they_have(api, llm):
    body = job_body(llm, dataset=upload(api, example), task={"input_fields": ["inputs.query"]})
    error = refusal(api.post("/v1/jobs", json=body), 422)
    assert (error["code"], error["param"]) == ("unknown_field", "task.input_fields")
    assert "'inputs.query'" in error["message"]
    assert "'inputs.question'" in error["message"]


@pytest.mark.parametrize("part", ["dataset", "holdout"])
def test_an_unknown_role_is_refused_with_its_row(api, llm, part):
    rows = [chat(row["text"], row["label"]) for row in ROWS]
    parts = {"dataset": rows[:100], "holdout": rows[100:]}
    parts[part][3]["messages"][1]["role"] = "customer"
    error = refusal(api.post("/v1/jobs", json=job_body(llm, **parts)), 422)
    assert (error["code"], error["param"]) == ("unknown_role", part)
    assert f"Row 3 of `{part}`" in error["message"]
    assert "'customer'" in error["message"]


def test_a_fine_tuning_file_with_history_is_sent_as_turns(api, llm):
    def history(text, label=None):
        system, *rest = chat(text, label)["messages"]
        return {"messages": [system, *GREETING, *rest]}

    llm.behaviour = label_of
    job = api.run(
        job_body(llm, dataset=upload(api, history), **SMALL, search={"generator": "best"})
    )
    url, field = f"/v1/jobs/{job['id']}", job["spec"]["task"]["input_fields"][0]
    turns = history(NEW)["messages"][1:]

    assert job["spec"]["task"]["conversation"]
    assert {call["score"] for call in api.every(f"{url}/calls")} == {1}
    inputs = [history(NEW), history(NEW, "secret"), {field: turns}]
    for prompt in ok(api.post(f"{url}/prompts", json={"inputs": inputs}))["prompts"]:
        assert prompt["messages"][-3:] == turns
        assert json.dumps(prompt["messages"]).count(SYSTEM["content"]) == 1
