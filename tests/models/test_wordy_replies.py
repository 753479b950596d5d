"""Our cap never cuts a reply short of its answer, and rambling does not raise it."""

from dataclasses import replace
from functools import partial

import pytest

from casebook.reading.answers import extract_answer
from casebook.reading.cut_replies import has_answered
from casebook.schemas.task import Task
from tests.support.mock_llm import MockLlm
from tests.support.openai_calls import client, prompt, run, settle
from tests.support.providers import cap_of, vllm, wordy, writer

ROW = {"text": "Where is my parcel?"}
RAMBLE = " and so on" * 20_000


def task(**fields):
    plain = {"input_fields": ["text"], "answer_field": "label", "instruction": "", "format": "chat"}
    return Task(**plain | {"metric": "exact"} | fields)


LABELS = task(labels=["billing", "shipping"])


def ask_in_turn(behaviour, count=8, **fields):
    """The answers to so many prompts, and the cap of each request."""
    reader = partial(has_answered, LABELS, ROW)
    asked = [replace(prompt(f"Input {number}"), has_answered=reader) for number in range(count)]

    async def in_turn(model):
        return [(await settle(model, each))[-1] for each in asked]

    with MockLlm(behaviour) as server:
        model = client(server, **fields)
        replies = run(model, in_turn(model))
    answers = [extract_answer(LABELS, reply.text, ROW) for reply in replies]
    return answers, [cap_of(request.body) for request in server.requests]


WORDY = wordy(lambda request: "shipping")


def test_a_wordy_model_gets_to_its_answer_for_one_more_call():
    answers, caps = ask_in_turn(WORDY)
    assert answers == ["shipping"] * 8
    assert caps == [16, 4096, *[244] * 7]


def test_so_it_does_on_a_server_with_a_short_context():
    answers, caps = ask_in_turn(vllm(WORDY, context=2048))
    assert (answers, caps[:4]) == (["shipping"] * 8, [16, 4096, None, 244])


def test_a_label_that_is_mentioned_on_the_way_is_not_taken_for_the_answer():
    text = (
        "At first sight this is billing. But let me read it again with more care.\nLabel: shipping"
    )
    assert ask_in_turn(writer(lambda request: text), 1)[0] == ["shipping"]


@pytest.mark.parametrize("api", ["chat", "completions"])
@pytest.mark.parametrize(
    "opening", ["billing because", "billing\n", "The label is billing.", "**billing**,"]
)
def test_rambling_after_the_answer_raises_nothing(api, opening):
    answers, caps = ask_in_turn(writer(lambda request: opening + RAMBLE), 2, api=api)
    assert (answers, caps) == (["billing"] * 2, [16, 16])


def test_a_model_that_never_stops_gets_only_a_few_tries():
    _, caps = ask_in_turn(writer(lambda request: RAMBLE))
    assert caps == [16, 4096] * 3 + [16] * 5


@pytest.mark.parametrize("fields", [{"api": "completions"}, {"max_output_tokens": 16}])
def test_a_base_model_and_the_callers_cap_get_none(fields):
    assert ask_in_turn(writer(lambda request: RAMBLE), 2, **fields)[1] == [16, 16]


@pytest.mark.parametrize(
    ("fields", "cut", "answered"),
    [
        ({"labels": ["card", "card arrival"]}, "card", False),
        ({"metric": "number"}, "First, 3 + 4 = 7. Then we", False),
        ({"metric": "number"}, "42\nThat is because we", True),
        ({"metric": "number"}, "So the answer is 4", False),
        ({"metric": "number"}, "3 + 4 = 7\nAnswer: 7\nI hope that", True),
        ({}, "Paris\nIt is the capital of", True),
        ({}, "Let me think.\nThe capital of", False),
        ({}, "The capital of France is, as far as", False),
        ({"metric": "json"}, '{"a": {"b": 1}, "c": "so', False),
        ({"metric": "json"}, '{"a": 1}\nThis object says', True),
        ({"metric": "judge"}, "Dear Ann\nThank you for", False),
        ({"extract": r"ID-(\d+)"}, "It is ID-12", False),
        ({"extract": r"ID-(\d+)"}, "It is ID-123 as far as", True),
    ],
)
def test_an_answer_is_given_once_the_reply_has_gone_past_it(fields, cut, answered):
    assert has_answered(task(**fields), ROW, cut) is answered
