"""What single providers want, refuse and say, around tools and at the end of a reply."""

import asyncio
from dataclasses import replace

import pytest

from app.models.language_model import Fault
from casebook.prompting.dialect import Dialect
from tests.support import providers
from tests.support.mock_llm import MockLlm, error
from tests.support.openai_calls import PROMPT, attempts, chat_reply, client, outcome, run, settle

TOOLS = {"tools": [{"type": "function", "function": {"name": "find"}}]}
USAGE = {"prompt_tokens": 12, "completion_tokens": 3}


def ok(request):
    return "ok"


def after_a_result(call=None, **turn):
    made = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    called = {"role": "assistant", "content": None, "tool_calls": [made | (call or {})], **turn}
    result = {"role": "tool", "tool_call_id": "1", "content": "Paid"}
    return replace(PROMPT, messages=(*PROMPT.messages, called, result))


def test_reasoning_is_turned_off_when_the_server_says_so_and_only_beside_tools():
    async def crowd_then_plain(model):
        crowd = await asyncio.gather(*(settle(model) for _ in range(4)))
        return crowd, await settle(model, replace(PROMPT, free_text=True))

    with MockLlm(providers.openai_with_tools(ok)) as server:
        model = client(server, extra_body=TOOLS)
        crowd, _ = run(model, crowd_then_plain(model))
    assert [(first.billed, reply.text) for first, reply in crowd] == [(False, "ok")] * 4
    assert "reasoning_effort" not in server.requests[-1].body

    stored = Dialect.model_validate_json(model.dialect.model_dump_json())
    _, (body,) = attempts(providers.openai_with_tools(ok), dialect=stored, extra_body=TOOLS)
    assert body["reasoning_effort"] == "none"


@pytest.mark.parametrize(
    ("takes_none", "own", "efforts"),
    [
        (False, {}, [None, "none"]),
        (True, {"reasoning_effort": "low"}, ["low"]),
        (True, {"reasoning_effort": None}, [None]),
    ],
)
def test_tools_beside_reasoning_point_to_the_responses_api(takes_none, own, efforts):
    outcomes, bodies = attempts(providers.openai_with_tools(ok, takes_none), extra_body=TOOLS | own)
    assert [body.get("reasoning_effort") for body in bodies] == efforts
    assert outcomes[-1].fault is Fault.SETTINGS
    assert "Set `llm.api` to `responses`" in outcomes[-1].message


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Failed to call a function.", code="tool_use_failed", failed_generation="<f"),
        error(400, "Failed to generate JSON.", code="json_validate_failed", failed_generation="{"),
        error(500, "error parsing tool call: raw='{the context length is', err=invalid character"),
        error(500, "Failed to parse tool call arguments as JSON: system not supported"),
    ],
)
def test_a_call_that_the_model_wrote_wrong_is_the_prompts_fault_and_is_billed(refusal):
    failure = outcome(refusal, extra_body=TOOLS)
    assert (failure.fault, failure.billed, failure.estimated) == (Fault.MALFORMED, True, True)


def test_json_that_groq_could_not_finish_raises_the_cap():
    why = "max completion tokens reached before generating a valid document"
    cut = error(400, "Failed to generate JSON.", code="json_validate_failed", failed_generation=why)
    (first, reply), bodies = attempts(
        lambda request: "{}" if request.body["max_tokens"] > 512 else cut,
        extra_body={"response_format": {"type": "json_object"}},
    )
    assert ([body["max_tokens"] for body in bodies], first.billed) == ([512, 4096], True)
    assert reply.text == "{}"


@pytest.mark.parametrize(
    ("reason", "fault", "status"),
    [
        ("insufficient_system_resource", Fault.UNAVAILABLE, 503),
        ("aborted", Fault.UNAVAILABLE, 503),
        ("model_length", Fault.OVERFLOW, None),
    ],
)
def test_a_reply_that_the_server_ended_is_no_answer(reason, fault, status):
    failure = outcome(chat_reply("bill", reason, USAGE))
    assert (failure.fault, failure.status, failure.completion_tokens) == (fault, status, 3)


def test_thinking_that_only_the_count_shows_raises_the_cap():
    (_, reply), bodies = attempts(providers.anthropic(lambda request: "shipping"))
    assert ([body["max_tokens"] for body in bodies], reply.text) == ([16, 4096], "shipping")


@pytest.mark.parametrize("server", [providers.gemini_signatures, providers.deepseek_thinking])
def test_a_placeholder_is_added_only_once_it_is_asked_for(server):
    asked = after_a_result()
    (first, reply), (plain, _) = attempts(server, asked)
    assert (first.billed, reply.text) == (False, "ok")
    assert plain["messages"] == list(after_a_result().messages) == list(asked.messages)


SIGNED = after_a_result(
    {"extra_content": {"google": {"thought_signature": "abc"}}}, reasoning_content="Look it up."
)


def test_a_real_signature_and_real_thinking_are_kept():
    _, (body,) = attempts(
        ok, SIGNED, dialect=Dialect(wanted=("extra_content", "reasoning_content"))
    )
    assert body["messages"] == list(SIGNED.messages)


def test_other_providers_fields_are_left_out_for_a_server_that_refuses_them():
    outcomes, bodies = attempts(providers.groq_turns, SIGNED)
    assert (outcomes[-1].text, bodies[-1]["messages"]) == ("ok", list(after_a_result().messages))


@pytest.mark.parametrize(
    "words", ["reasoning_content is missing", "no reasoning_content", "missing thought_signature"]
)
def test_a_server_that_is_never_content_is_asked_only_twice(words):
    (_, failure), _ = attempts(lambda request: error(400, words), SIGNED)
    assert failure.fault is Fault.SETTINGS
