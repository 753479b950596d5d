"""Whole jobs, and what is served from them, on the habits of single providers."""

import json

import pytest

from casebook import Prompter
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.providers import openai_with_tools, thinker, wordy
from tests.support.responses_api import responses_api
from tests.support.service import ok
from tests.support.tickets import LABELS, ROWS, label_of, short_job, shown

TEXT, LABEL = ROWS[0]["text"], ROWS[0]["label"]
ASKED = [{"role": "user", "content": TEXT}]
TEAM = {"type": "object", "properties": {"team": {"type": "string", "enum": LABELS}}}
ROUTE = {"name": "route", "parameters": TEAM}
TOOLS = [{"type": "function", "function": ROUTE}]


def router(request):
    if not request.body.get("tools"):
        return f"It is {label_of(request)}"
    return Response(calls=(("route", {"team": label_of(request)}),))


@pytest.fixture(scope="module")
def reasoner():
    with MockLlm(responses_api(router, thinking=700)) as mock:
        yield mock


@pytest.fixture(scope="module")
def routing(api, reasoner):
    llm = {"api": "responses", "extra_body": {"tools": [{"type": "function", **ROUTE}]}}
    return api.run(short_job(reasoner, llm=llm, search={"generator": "best"}))["id"]


def test_a_tool_job_runs_on_the_responses_api(api, routing):
    assert api.result(routing)["holdout"]["selected"]["score"] == 1


def test_predictions_and_the_bundle_send_the_same_response_request(
    api, routing, reasoner, tmp_path
):
    made = ok(api.post(f"/v1/jobs/{routing}/predictions", json={"inputs": [{"text": TEXT}]}))
    assert made["predictions"][0]["answer"] == LABEL

    path = tmp_path / "routing.casebook"
    path.write_bytes(api.get(f"/v1/jobs/{routing}/export", params={"format": "bundle"}).content)
    sent = reasoner.requests[-1].body
    assert Prompter.load(path).request(TEXT) == sent
    assert any(item.get("type") == "function_call" for item in sent["input"])


def test_both_drop_in_routes_give_its_tool_calls(client, routing):
    whole = client.chat.completions.create(model=routing, messages=ASKED)
    with client.chat.completions.stream(model=routing, messages=ASKED) as stream:
        streamed = stream.get_final_completion()
    for reply in (whole, streamed):
        [choice] = reply.choices
        assert choice.finish_reason == "tool_calls"
        assert json.loads(choice.message.tool_calls[0].function.arguments) == {"team": LABEL}
    [call] = client.responses.create(model=routing, input=TEXT).output
    assert json.loads(call.arguments) == {"team": LABEL}


def test_its_text_is_streamed_word_by_word(client, routing):
    *chunks, last = client.chat.completions.create(
        model=routing, messages=ASKED, tools=[], stream=True, stream_options={"include_usage": True}
    )
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["", "It ", "is ", LABEL, None]
    assert last.usage.completion_tokens_details.reasoning_tokens == 700


def test_a_callers_tools_turn_reasoning_off_when_they_must(client, run_job, upstream):
    job = run_job()
    upstream.behaviour = openai_with_tools(router)
    reply = client.chat.completions.create(model=job, messages=ASKED, tools=TOOLS)
    assert reply.choices[0].finish_reason == "tool_calls"


def test_a_callers_reasoning_is_not_held_to_the_cap_of_a_label(client, job, upstream):
    client.responses.create(model=job, input=TEXT, reasoning={"effort": "high"})
    assert "max_tokens" not in upstream.requests[0].body


def test_what_is_served_gets_more_room_where_the_jobs_cap_leaves_no_answer(
    api, client, run_job, upstream
):
    job = run_job()
    upstream.behaviour = wordy(label_of)
    made = ok(api.post(f"/v1/jobs/{job}/predictions", json={"inputs": [{"text": TEXT}]}))
    upstream.behaviour = thinker(label_of, thinking=700)
    reply = client.chat.completions.create(model=job, messages=ASKED)
    assert made["predictions"][0]["answer"] == reply.choices[0].message.content == LABEL


def test_a_broken_tool_call_scores_0_and_is_not_sent_again(api, llm):
    broken = ROWS[30]["text"]
    failure = error(500, "error parsing tool call: raw='{', err=unexpected end of JSON input")
    llm.behaviour = lambda request: failure if shown(request)[1] == broken else router(request)
    body = short_job(llm, holdout=ROWS[30:34], llm={"extra_body": {"tools": TOOLS}})

    selected = api.result(api.run(body | {"search": {"generator": "best"}})["id"])["holdout"][
        "selected"
    ]

    assert (selected["score"], selected["failures"]) == (0.75, {"malformed_reply": 1})
    asked = [request.text for request in llm.requests if shown(request)[1] == broken]
    assert len(asked) == len(set(asked))


def test_a_wordy_model_that_is_always_right_scores_in_full_with_no_examples(api, llm):
    talker = wordy(label_of)
    llm.behaviour = lambda request: label_of(request) if shown(request)[0] else talker(request)
    body = short_job(llm, holdout=10, dataset=ROWS[:40], budget={"max_calls": 70})

    holdout = api.result(api.run(body | {"search": {"generator": "best"}})["id"])["holdout"]

    assert holdout["baselines"]["zero_shot"]["score"] == 1
