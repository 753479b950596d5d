import json

import pytest

from tests.support.mock_llm import MockLlm, Response
from tests.support.service import ok, refusal, running
from tests.support.tickets import ALL_ROWS, LABEL_OF, LABELS, ROWS, job_body, shown

QUERY = {"text": ALL_ROWS[-1]["text"]}
ASKED = [{"role": "user", "content": QUERY["text"]}]
SCHEMA = {"type": "object", "properties": {"team": {"type": "string", "enum": LABELS}}}
FORMAT = {
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
}
TOOLS = {
    "tools": [
        {"type": "function", "function": {"name": "close"}},
        {"type": "function", "function": {"name": "route", "parameters": SCHEMA}},
    ],
    "tool_choice": "required",
}


def router(request):
    """Right only if it is given the tools or the schema."""
    team = {"team": LABEL_OF.get(shown(request)[1])}
    if "tools" in request.body:
        return Response(calls=(("route", team),))
    return json.dumps(team) if "response_format" in request.body else "correct"


def logged_call(row):
    function = {"name": "route", "arguments": json.dumps({"team": row["label"]})}
    return [{"id": f"call_{len(row['text'])}", "type": "function", "function": function}]


def small_job(model, fields, answer=lambda row: row["label"], **changes):
    rows = [{"text": row["text"], "answer": answer(row)} for row in ROWS[:25]]
    search = {"generator": "best", "candidates": [[0, 1]], "shots": 2}
    small = {"dataset": rows, "validation": 6, "holdout": 4, "search": search}
    return job_body(model, **small, llm={"extra_body": fields}, **changes)


@pytest.fixture
def model():
    with MockLlm(router) as mock:
        yield mock


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        (TOOLS, logged_call),
        (TOOLS, lambda row: {"team": row["label"]}),
        (TOOLS, lambda row: row["label"]),
        (FORMAT, lambda row: {"team": row["label"]}),
        (FORMAT, lambda row: row["label"]),
    ],
)
def test_tools_and_schemas_go_wherever_the_prompt_does(api, model, fields, answer):
    target = {"base_url": model.url, "model": "target"}
    job = api.run(small_job(model, fields, answer, target_llm=target))
    path = f"/v1/jobs/{job['id']}"

    other = {"inputs": [QUERY], "llm": target | {"model": "other"}}
    (predicted,) = ok(api.post(f"{path}/predictions", json=other))["predictions"]
    ok(api.post("/v1/chat/completions", json={"model": job["id"], "messages": ASKED}))
    built = ok(api.post(f"{path}/prompts", json={"inputs": [QUERY]}))

    assert api.result(job["id"])["holdout"]["selected"]["score"] == 1
    assert "unscorable_answers" not in [warning["code"] for warning in job["warnings"]]
    assert ALL_ROWS[-1]["label"] in predicted["answer"]
    assert {request.body["model"] for request in model.requests} == {"mock", "target", "other"}
    for request in model.requests:
        assert fields.items() <= request.body.items()
        assert request.body["max_tokens"] > 512
    messages = built["prompts"][0]["messages"]
    assert (built["extra_body"], messages) == (fields, model.requests[-1].body["messages"])
    assert ("tool_calls" in messages[2]) == (fields is TOOLS)
    for format in ("json", "dspy", "langchain", "promptfoo"):
        assert '"enum' in api.get(f"{path}/export", params={"format": format}).text
    assert api.get(f"{path}/report").is_success


def test_a_target_may_turn_the_tools_off(api, model):
    target = {"base_url": model.url, "model": "target", "extra_body": {"tools": None}}
    api.run(small_job(model, TOOLS, target_llm=target))
    sent = [request.body for request in model.requests if request.body["model"] == "target"]
    assert sent and all(TOOLS.keys().isdisjoint(body) for body in sent)


def test_a_continued_job_gives_its_new_target_the_tools(api, model):
    first = api.run(small_job(model, TOOLS))
    target = {"base_url": model.url, "model": "target"}
    body = {"continue_from": first["id"], "task": first["spec"]["task"], "target_llm": target}
    assert api.result(api.run(body)["id"])["holdout"]["selected"]["score"] == 1


def test_a_judge_is_not_made_to_call_the_tasks_tools(api, model):
    job = api.run(small_job(model, TOOLS, logged_call, task={"metric": "judge"}))
    assert api.result(job["id"])["holdout"]["selected"]["score"] == 1


def test_a_callers_other_tools_are_not_bound_by_the_jobs_choice(api, model):
    forced = TOOLS | {"tool_choice": {"type": "function", "function": {"name": "route"}}}
    job = api.run(small_job(model, forced))["id"]
    for tools in (TOOLS["tools"], TOOLS["tools"][:1]):
        ok(api.post("/v1/chat/completions", json={"model": job, "messages": ASKED, "tools": tools}))
    assert ["tool_choice" in request.body for request in model.requests[-2:]] == [True, False]


def test_an_operators_endpoint_takes_tools_and_nothing_else(tmp_path, model):
    named = {"base_url": model.url, "model": "mock", "extra_body": {"store": False}}
    with running(home=tmp_path, endpoints={"house": named}) as service:

        def body(endpoint, fields):
            return small_job(model, {}) | {"llm": {"endpoint": endpoint, "extra_body": fields}}

        for refused in (body("house", TOOLS | {"store": True}), body("local", TOOLS)):
            problem = refusal(service.api.post("/v1/jobs", json=refused), 422)
            assert problem["param"] == "llm.extra_body"
        service.api.run(body("house", TOOLS))
    assert (TOOLS | {"store": False}).items() <= model.requests[-1].body.items()


def test_a_fine_tuning_file_of_chats_and_calls_is_taken_as_it_is(api, model):
    def asked(row):
        return [
            {"role": "system", "content": "Route the ticket."},
            {"role": "assistant", "content": "How can I help?"},
            {"role": "user", "content": row["text"]},
        ]

    rows = [
        {"messages": [*asked(row), {"role": "assistant", "tool_calls": logged_call(row)}]}
        for row in ROWS[:25]
    ]
    retrieving = {"dataset": rows, "search": {"generator": "knn-pool", "shots": 2}}
    job = api.run(small_job(model, TOOLS) | retrieving | {"budget": {"max_calls": 60}})["id"]
    history = asked(ALL_ROWS[-1])
    ok(api.post("/v1/chat/completions", json={"model": job, "messages": history}))

    sent = model.requests[-1].body["messages"]
    assert api.result(job)["holdout"]["selected"]["score"] == 1
    assert sent[-2:] == history[1:]
    assert json.dumps(sent).count("Route the ticket.") == 1
    assert [turn["role"] for turn in sent].count("tool") == 2
