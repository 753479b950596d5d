import json
from dataclasses import replace
from itertools import pairwise

import pytest

from app.models.language_model import Fault
from tests.support.mock_llm import Response, error
from tests.support.openai_calls import PROMPT, attempts, chat_reply, outcome, prompt

FIND, PAY = ({"type": "function", "function": {"name": name}} for name in ("find", "pay"))
CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("tools", "calls", "read"),
    [
        ([FIND], [("find", {"a": 1})], {"a": 1}),
        ([FIND], [("find", {"a": 1}), ("find", {"a": 2})], [{"a": 1}, {"a": 2}]),
        ([FIND, PAY], [("pay", {"a": 1})], {"name": "pay", "arguments": {"a": 1}}),
    ],
)
@pytest.mark.parametrize("beside", [None, "Let me look."])
def test_a_tool_call_is_the_reply(tools, calls, read, beside):
    reply = outcome(Response(beside, calls=calls), extra_body={"tools": tools})
    assert json.loads(reply.text) == read


@pytest.mark.parametrize("arguments", ['{\n\n"a": "</think>"}', {"a": "</think>"}])
def test_no_stop_or_tag_cuts_the_arguments(arguments):
    called = chat_reply(None, tool_calls=[{"function": {"name": "find", "arguments": arguments}}])
    assert json.loads(outcome(called, prompt(format="text")).text) == {"a": "</think>"}


@pytest.mark.parametrize(
    "fields", [{"tools": [FIND]}, {"response_format": {"type": "json_object"}}]
)
def test_the_cap_fits_an_object_unless_the_question_is_not_the_tasks(fields):
    _, (shaped,) = attempts(lambda request: "ok", extra_body=fields)
    other_question = replace(PROMPT, free_text=True)
    _, (plain,) = attempts(lambda request: "ok", other_question, extra_body=fields | {"seed": 1})
    assert (shaped["max_tokens"], plain["max_tokens"], plain["seed"]) == (512, 16, 1)
    assert fields.keys().isdisjoint(plain)


def test_a_server_that_wants_the_assistant_after_a_result_gets_it():
    def mistral(request):
        roles = pairwise(turn["role"] for turn in request.body["messages"])
        refused = error(400, "Unexpected role 'user' after role 'tool'")
        return refused if ("tool", "user") in roles else "ok"

    system, user = PROMPT.messages
    called = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    turns = (system, user, called, {"role": "tool", "tool_call_id": "1", "content": "Paid"}, user)
    (first, second), bodies = attempts(mistral, replace(PROMPT, messages=turns))
    assert (first.fault, second.text) == (Fault.ADAPTED, "ok")
    assert [turn for turn in bodies[1]["messages"] if turn["content"] != "Done."] == list(turns)
