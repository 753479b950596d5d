"""What the client makes of a successful reply."""

import gzip
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.models.language_model import Fault, Reply
from casebook.schemas.limits import MB, REPLY_BYTES
from tests.support.mock_llm import Response
from tests.support.openai_calls import KEY, attempts, chat_reply, outcome, prompt

LONG = prompt("The parcel never came to my door. " * 300)


@pytest.mark.parametrize(
    "response",
    [
        " billing\n",
        "<think>shipping?</think>\n\nbilling",
        "shipping?</think>billing",
        "<think>a</think>shipping<think>b</think>billing",
        chat_reply("billing", reasoning="shipping?"),
        chat_reply("billing", reasoning_content="shipping?"),
        chat_reply(
            [
                {"type": "thinking", "text": "shipping?"},
                {"type": "text", "text": "bill"},
                {"type": "text", "text": "ing"},
            ]
        ),
        "bil\0li\ud83dng",
        Response(body={"choices": [{"message": {"content": "billing"}}], "error": None}),
    ],
)
def test_only_the_answer_is_kept(response):
    assert outcome(response).text == "billing"


@pytest.mark.parametrize("text", ["", "Sécurité 🙂", "Step 1.\n\nStep 2."])
def test_a_chat_answer_stays_whole(text):
    assert outcome(text).text == text


@pytest.mark.parametrize("api", ["chat", "completions"])
def test_stops_are_applied_here_and_after_the_thinking(api):
    rambling = Response("<think>a\n\nb</think>\n\nbilling\n\nInput: more", finish_reason="length")
    reply = outcome(rambling, prompt(format="text"), api=api)
    assert (reply.text, reply.cut_off) == ("billing", False)


def test_an_answer_that_the_cap_ended_is_marked():
    reply = outcome(Response("It is about", finish_reason="length"))
    assert (reply.text, reply.cut_off) == ("It is about", True)


def test_usage_is_the_servers():
    reply = outcome(chat_reply("ok", usage={"prompt_tokens": 31, "completion_tokens": 7}))
    assert reply == Reply("ok", 31, 7)


@pytest.mark.parametrize(
    "usage",
    [
        None,
        "n/a",
        {"prompt_tokens": 0, "completion_tokens": 0},
        {"prompt_tokens": -1, "completion_tokens": float("nan")},
        {"prompt_tokens": 10**30, "completion_tokens": "2"},
    ],
)
def test_missing_usage_is_estimated_and_labelled(usage):
    assert outcome(chat_reply("billing", usage=usage), LONG) == Reply("billing", 2553, 2, True)


@pytest.mark.parametrize(
    ("asked", "usage", "cut"),
    [
        (LONG, {"prompt_tokens": 2400}, False),
        (LONG, {"prompt_tokens": 1024}, True),
        (LONG, {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 2391}}, False),
        (LONG, {"prompt_tokens": 9, "cache_read_input_tokens": 2391}, False),
        (prompt(), {"prompt_tokens": 1}, False),
        (prompt("मेरा पार्सल कहाँ है " * 300), {"prompt_tokens": 1500}, False),
        (prompt("我的包裹在哪里" * 600), {"prompt_tokens": 2400}, False),
        (prompt("我的包裹在哪里" * 600), {"prompt_tokens": 512}, True),
    ],
)
def test_a_cut_prompt_is_noticed(asked, usage, cut):
    assert outcome(chat_reply("ok", usage=usage), asked).prompt_cut is cut


def test_a_prompt_past_the_stated_context_is_not_sent():
    (failure,), bodies = attempts(lambda request: "ok", LONG, context_tokens=2553 + 15)
    assert (failure.fault, failure.billed, bodies) == (Fault.OVERFLOW, False, [])
    assert outcome("ok", LONG, context_tokens=2553 + 16).text == "ok"


def test_a_compressed_reply_is_read():
    packed = gzip.compress(json.dumps(chat_reply("ok").body).encode())
    assert outcome(Response(body=packed, headers={"Content-Encoding": "gzip"})).text == "ok"


@pytest.mark.parametrize(
    "response",
    [
        Response("x" * REPLY_BYTES),
        Response(chunks=[b" " * 65536] * 1024),
        Response(body=gzip.compress(bytes(32 * MB)), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_a_huge_reply_is_refused_without_being_held(response):
    outcome("Loads what the client imports on first use.")
    tracemalloc.start()
    failure = outcome(response)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (failure.fault, failure.billed) == (Fault.OVERSIZED, True)
    assert peak < 8 * MB


NAMES = st.sampled_from(["choices", "message", "text", "prompt_tokens", "error", "code", "detail"])
LEAVES = st.sampled_from([None, True, 0, 429, 1.5, "", "length", "\0\ud800", KEY, "<think>"])
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
CHOICES = st.fixed_dictionaries(
    {"message": VALUES | st.fixed_dictionaries({"content": VALUES}), "finish_reason": LEAVES}
)
BODIES = VALUES | st.fixed_dictionaries({"choices": st.lists(CHOICES, max_size=2), "usage": VALUES})


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(body=BODIES, status=st.sampled_from([200, 200, 400, 500]))
def test_any_body_gives_storable_text_with_no_key(body, status):
    outcomes, _ = attempts(lambda request: Response(status=status, body=json.dumps(body)))
    last = outcomes[-1]
    stored = (last.text if isinstance(last, Reply) else last.message).encode()
    assert b"\0" not in stored
    assert KEY.encode() not in stored
