"""`llm.api: responses`, from the client's side."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.models.address import check_address, route_url
from app.models.completion import read_completion
from app.models.language_model import CallFailed, Fault
from app.models.responses_api import ChatChunks, as_chat_reply
from casebook.errors import Invalid
from casebook.prompting.turns import calling
from casebook.schemas.llm import LlmSpec
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.openai_calls import PROMPT, attempts, client, outcome, run
from tests.support.responses_api import events, responses_api

FUNCTION = {"name": "find", "parameters": {"type": "object"}}
SCHEMA = {"name": "team", "schema": {"type": "object"}}
AS_CHAT = {
    "tools": [{"type": "function", "function": FUNCTION}],
    "tool_choice": {"type": "function", "function": {"name": "find"}},
    "response_format": {"type": "json_schema", "json_schema": SCHEMA},
    "reasoning_effort": "low",
    "max_tokens": 900,
}
AS_RESPONSES = {
    "tools": [{"type": "function", **FUNCTION}],
    "tool_choice": {"type": "function", "name": "find"},
    "text": {"format": {"type": "json_schema", **SCHEMA}},
    "reasoning": {"effort": "low"},
    "max_output_tokens": 900,
}


def billing(request):
    return "billing"


def test_a_prompt_goes_as_input_and_is_not_stored():
    (reply,), (body,) = attempts(responses_api(billing), api="responses")
    assert body == {
        "model": "m",
        "temperature": 0,
        "input": list(PROMPT.messages),
        "store": False,
        "max_output_tokens": 16,
    }
    counts = (reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens, reply.estimated)
    assert (reply.text, counts) == ("billing", (8, 2, 2, False))


def test_a_model_that_reasons_is_adapted_to_under_the_cap_that_is_reserved():
    async def calls(model):
        caps = []
        while True:
            caps.append(model.output_cap(PROMPT))
            try:
                return caps, await model.complete(PROMPT, 0)
            except CallFailed as failure:
                if failure.fault is not Fault.ADAPTED:
                    raise

    with MockLlm(responses_api(billing, thinking=700)) as server:
        model = client(server, api="responses")
        caps, reply = run(model, calls(model))
    assert caps == [each.body["max_output_tokens"] for each in server.requests] == [16, 16, 4096]
    assert (reply.text, reply.completion_tokens) == ("billing", 702)


@pytest.mark.parametrize("fields", [AS_CHAT, AS_RESPONSES])
def test_tools_and_a_schema_are_taken_in_either_shape(fields):
    system, user = PROMPT.messages
    asked = replace(PROMPT, messages=(system, user, *calling("", [("find", "{}")], 1), user))
    model = responses_api(lambda request: Response(calls=(("find", {"a": 1}),)))
    (reply,), (body,) = attempts(model, asked, api="responses", extra_body=fields)

    loose = {"tools": [{"type": "function", "strict": False, **FUNCTION}]}
    assert {name: body[name] for name in AS_RESPONSES} == AS_RESPONSES | loose
    assert [item.get("type") for item in body["input"][2:4]] == [
        "function_call",
        "function_call_output",
    ]
    assert json.loads(reply.text) == {"a": 1}
    assert LlmSpec(api="responses", extra_body=fields).extra_body == AS_CHAT


def test_the_settings_of_a_chat_model_stay_as_they_were_given():
    assert LlmSpec(extra_body=AS_RESPONSES).extra_body == AS_RESPONSES


def test_a_refused_setting_is_named():
    refusal = error(400, "Unsupported value: 'low'.", param="reasoning.effort")
    failure = outcome(refusal, api="responses", extra_body={"reasoning_effort": "low"})
    assert "`llm.extra_body.reasoning_effort`" in failure.message


def test_a_raised_cap_that_is_too_high_gives_way():
    def limited(request):
        too_high = request.body.get("max_output_tokens", 0) > 2048
        refusal = error(400, "It can be at most 2048.", param="max_output_tokens")
        return refusal if too_high else "billing"

    outcomes, bodies = attempts(responses_api(limited, thinking=700), api="responses")
    assert (outcomes[-1].text, "max_output_tokens" in bodies[-1]) == ("billing", False)


@pytest.mark.parametrize(
    ("ending", "fault"),
    [
        (
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            Fault.FILTERED,
        ),
        ({"status": "failed", "error": {"code": "server_error"}}, Fault.UNAVAILABLE),
        ({"status": "failed", "error": {"code": "rate_limit_exceeded"}}, Fault.RATE_LIMITED),
        ({"status": "cancelled"}, Fault.UNAVAILABLE),
    ],
)
def test_a_response_that_did_not_complete_is_no_answer(ending, fault):
    assert outcome(Response(body={"output": []} | ending), api="responses").fault is fault


def test_commentary_is_no_part_of_the_answer():
    said = [("commentary", "Let me see. "), ("final_answer", "billing")]
    output = [{"type": "message", "phase": p, "content": [{"text": text}]} for p, text in said]
    assert outcome(Response(body={"output": output}), api="responses").text == "billing"


@pytest.mark.parametrize(
    "step",
    [
        {"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"},
        {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}},
    ],
)
def test_an_error_in_a_stream_is_raised(step):
    async def stream(model):
        async with model.forward({"messages": list(PROMPT.messages), "stream": True}) as response:
            return [piece async for piece in model.relay(response)]

    with MockLlm(lambda request: Response(chunks=events(step))) as server:
        model = client(server, api="responses")
        with pytest.raises(CallFailed) as failed:
            run(model, stream(model))
    assert failed.value.fault is Fault.RATE_LIMITED


@pytest.mark.parametrize("given", ["", "/responses", "/chat/completions"])
def test_the_url_may_end_in_any_route(given):
    llm = LlmSpec(base_url=f"http://127.0.0.1/v1{given}", api="responses")
    assert route_url(llm).path == "/v1/responses"


def test_the_input_is_not_the_callers_to_set():
    llm = LlmSpec(base_url="http://127.0.0.1/v1", api="responses", extra_body={"input": "a"})
    with pytest.raises(Invalid, match="`input`"):
        check_address(llm)


NAMES = st.sampled_from(["type", "content", "text", "status", "usage", "reason", "name", "error"])
LEAVES = st.sampled_from([None, 1, "", "message", "function_call", "reasoning", "incomplete"])
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
OBJECTS = st.dictionaries(NAMES, VALUES, max_size=3)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(output=st.lists(OBJECTS | VALUES, max_size=3), others=OBJECTS)
def test_any_response_can_be_read(output, others):
    response = others | {"output": output}
    assert isinstance(read_completion(as_chat_reply(response)).reply("", (), False).text, str)
    ending = {"type": "response.completed", "response": response}
    assert list(ChatChunks(with_usage=True).of(ending))[-1] == b"data: [DONE]\n\n"
