import json
import re

import pytest

from app.datasets.inference.output_shape import with_structure
from app.scoring.metrics import score
from casebook.prompting.render import render, shown_reply
from casebook.reading.answers import extract_answer
from casebook.schemas.llm import LlmSpec
from casebook.schemas.task import Task
from tests.support.mock_llm import fault_in_turns

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
LABELS = {"metric": "exact", "labels": ["billing", "bug"]}


def tool(name, /, **properties):
    return {
        "type": "function",
        "function": {"name": name, "parameters": {"properties": properties}},
    }


def schema(**properties):
    return {"response_format": {"json_schema": {"schema": {"properties": properties}}}}


TOOLS = {"tools": [tool("refund", order=NUMBER, why=TEXT), tool("track", parcel=TEXT)]}


def settled(answer, fields, **stated):
    stated = {"instruction": "Help.", "metric": "json"} | stated
    task, row = Task(input_fields=["q"], answer_field="a", **stated), {"q": "Where?", "a": answer}
    return with_structure(task, LlmSpec(extra_body=fields), [row]), row


def shown_calls(task, row):
    messages = list(render(task, [row, row], row).messages)
    assert fault_in_turns(messages) is None
    calls = messages[2].get("tool_calls", [])
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]) for call in calls)
    return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls]


@pytest.mark.parametrize(
    "answer",
    [
        {"parcel": "é1"},
        '{"parcel": "é1"}',
        {"name": "track", "arguments": {"parcel": "é1"}},
        {"name": "track", "args": {"parcel": "é1"}},
        [{"id": "x", "function": {"name": "track", "arguments": '{"parcel": "é1"}'}}],
    ],
)
def test_an_exemplar_calls_the_tool_that_its_answer_names_or_fits(answer):
    assert shown_calls(*settled(answer, TOOLS)) == [("track", {"parcel": "é1"})]


def test_an_exemplar_from_a_logged_chat_calls_the_tool_that_was_called():
    call = {"function": {"name": "off", "arguments": '{"lamp": "a"}'}}
    row = {
        "chat": [{"role": "user", "content": "Dark"}, {"role": "assistant", "tool_calls": [call]}]
    }
    task = Task(instruction="Help.", input_fields=["chat.user"], answer_field="chat.answer")
    llm = LlmSpec(extra_body={"tools": [tool("on", lamp=TEXT), tool("off", lamp=TEXT)]})
    assert shown_calls(with_structure(task, llm, [row]), row) == [("off", {"lamp": "a"})]


def test_a_list_is_several_calls():
    task, row = settled([{"order": 1}, {"parcel": "p"}], TOOLS)
    assert shown_calls(task, row) == [("refund", {"order": 1}), ("track", {"parcel": "p"})]


@pytest.mark.parametrize(
    ("answer", "fields", "stated"),
    [
        ({"order": 1}, TOOLS | {"tool_choice": "none"}, {}),
        ("It has left.", {"tools": [tool("search", query=TEXT)]}, {"metric": "token_f1"}),
        ("track", TOOLS, {"metric": "exact"}),
        ({"lamp": "a"}, {"tools": [tool("on", lamp=TEXT), tool("off", lamp=TEXT)]}, {}),
    ],
)
def test_an_answer_that_is_no_whole_call_is_shown_as_text(answer, fields, stated):
    assert shown_calls(*settled(answer, fields, **stated)) == []


@pytest.mark.parametrize(
    ("answer", "stated", "right", "wrong"),
    [
        ({"order": 7}, {}, 1, 0),
        ({"name": "refund", "arguments": {"order": 7}}, {}, 1, 0),
        ({"name": "refund", "arguments": {"order": 7, "why": "late"}}, {}, 2 / 3, 0),
        ("refund", {"metric": "exact", "labels": ["refund", "track"]}, 1, 0),
    ],
)
def test_a_call_is_compared_in_the_shape_of_the_answers(answer, stated, right, wrong):
    task, row = settled(answer, TOOLS, **stated)
    replies = [
        '{"name": "refund", "arguments": {"order": 7}}',
        '{"name": "track", "arguments": {"parcel": "refund 7"}}',
    ]
    assert [score(task, extract_answer(task, each, row), row) for each in replies] == [right, wrong]


@pytest.mark.parametrize(
    ("answer", "fields", "stated", "shown"),
    [
        ("bug", schema(kind=TEXT), LABELS, {"kind": "bug"}),
        ("bug", schema(why=TEXT, kind={"enum": LABELS["labels"]}), LABELS, {"kind": "bug"}),
        ("42", schema(why=TEXT, answer=NUMBER), {"metric": "number"}, {"answer": 42}),
        ("42", schema(code=TEXT), {"metric": "exact"}, {"code": "42"}),
        ("x, y", schema(tags={"type": "array"}), {"metric": "set"}, {"tags": ["x", "y"]}),
    ],
)
def test_a_plain_answer_is_one_property_of_the_schema(answer, fields, stated, shown):
    task, row = settled(answer, fields, **stated)
    reply = json.dumps({"why": "The answer is billing, or 7."} | shown)
    assert json.loads(shown_reply(task, row)) == shown
    assert score(task, extract_answer(task, reply, row), row) == 1


def test_a_label_is_the_argument_of_a_required_tool():
    fields = {"tools": [tool("route", to=TEXT)], "tool_choice": "required"}
    task, row = settled("bug", fields, **LABELS)
    assert shown_calls(task, row) == [("route", {"to": "bug"})]
    assert "label alone" not in render(task, [], row).text


def test_the_cap_fits_the_longest_answer_and_the_tools_count_as_prompt():
    task, row = settled({"why": "word " * 2000}, TOOLS)
    plain = render(task.model_copy(update={"structure": None}), [row], row)
    assert render(task, [], row).reply_tokens > 2500
    assert render(task, [row], row).tokens > plain.tokens + 40


@pytest.mark.parametrize("tools", [1, [1], [{"function": {"name": 1}}], [tool("f", a=None)]])
def test_malformed_tools_are_left_for_the_provider_to_refuse(tools):
    task, row = settled("bug", {"tools": tools, "tool_choice": [], "response_format": 1}, **LABELS)
    assert extract_answer(task, shown_reply(task, row), row) == "bug"
