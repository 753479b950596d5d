"""The client learns what a server accepts."""

import asyncio
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.models.language_model import Fault
from casebook.prompting.dialect import Dialect
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.openai_calls import attempts, chat_reply, client, outcome, prompt, run, settle

CAPS = ("max_tokens", "max_completion_tokens")


def openai_style(name):
    hint = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
    message = f"Unsupported parameter: '{name}' is not supported with this model.{hint}"
    return error(400, message, type="invalid_request_error", param=name)


def gemini_style(name):
    message = f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
    return Response(status=400, body=[{"error": {"code": 400, "message": message}}])


def transformers_style(name):
    return Response(status=422, body={"detail": f"Unexpected keys in the request: {{'{name}'}}"})


def pydantic_style(name):
    echoed = {"temperature": 0, "max_tokens": 16}
    problem = {"loc": ["body", name], "msg": "Extra inputs are not permitted", "input": echoed}
    return Response(status=422, body={"detail": [problem]})


STYLES = [openai_style, gemini_style, transformers_style, pydantic_style]


def refusing(*names, style=openai_style):
    return lambda request: next((style(name) for name in names if name in request.body), "ok")


def thinker(unfinished, finished="ok", needs=1000):
    def behaviour(request):
        cap = next((request.body[name] for name in CAPS if name in request.body), needs)
        return finished if cap >= needs else unfinished

    return behaviour


def test_sends_few_fields_and_no_nulls():
    _, bodies = attempts(refusing())
    messages = list(prompt().messages)
    assert bodies == [{"model": "m", "messages": messages, "temperature": 0, "max_tokens": 16}]


def test_extra_body_adds_replaces_and_removes_fields():
    extra = {"seed": 1, "max_completion_tokens": 99, "temperature": None}
    _, (body,) = attempts(refusing(), extra_body=extra)
    del body["messages"]
    assert body == {"model": "m", "seed": 1, "max_completion_tokens": 99}


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(
    names=st.lists(st.sampled_from([*CAPS, "temperature", "stop"]), unique=True),
    style=st.sampled_from(STYLES),
)
def test_drops_exactly_what_is_refused(names, style):
    (*refusals, reply), bodies = attempts(refusing(*names, style=style), api="completions")
    cap = [name for name in CAPS if name not in names][:1]
    assert reply.text == "ok"
    assert bodies[-1].keys() == {"model", "prompt", "temperature", "stop", *cap} - {*names}
    assert len(refusals) <= len(names)
    assert not any(refusal.billed for refusal in refusals)


def test_calls_refused_all_at_once_all_adapt_and_the_dialect_carries_over():
    together = threading.Barrier(32, timeout=30)

    def behaviour(request):
        together.wait()
        return refusing("max_tokens", "temperature")(request)

    async def crowd(model):
        return await asyncio.gather(*(settle(model) for _ in range(32)))

    with MockLlm(behaviour) as server:
        model = client(server)
        results = run(model, crowd(model))
    assert {(len(outcomes), outcomes[-1].text) for outcomes in results} == {(3, "ok")}

    stored = Dialect.model_validate_json(model.dialect.model_dump_json())
    _, (body,) = attempts(refusing("max_tokens", "temperature"), dialect=stored)
    assert body["max_completion_tokens"] == 16


def test_a_server_that_always_blames_a_field_is_given_up_on():
    outcomes, _ = attempts(lambda request: gemini_style("temperature"))
    assert [failure.fault for failure in outcomes] == [Fault.ADAPTED, Fault.SETTINGS]


@pytest.mark.parametrize(
    ("response", "fields", "setting"),
    [
        (gemini_style("seed"), {"extra_body": {"seed": 1}}, "llm.extra_body.seed"),
        (transformers_style("n"), {"extra_body": {"n": 2}}, "llm.extra_body.n"),
        (openai_style("temperature"), {"temperature": 0}, "llm.temperature"),
        (error(400, "max_tokens is too large"), {"max_output_tokens": 9}, "llm.max_output_tokens"),
    ],
)
def test_the_callers_own_setting_is_reported_not_dropped(response, fields, setting):
    failure = outcome(response, **fields)
    assert failure.fault is Fault.SETTINGS
    assert f"`{setting}`" in failure.message


def test_the_callers_cap_is_renamed_but_never_dropped():
    outcomes, bodies = attempts(refusing(*CAPS), max_output_tokens=50)
    assert bodies[-1]["max_completion_tokens"] == 50
    assert outcomes[-1].fault is Fault.SETTINGS


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "System role not supported"),
        error(400, "Unsupported value: 'messages[0].role' does not support 'system' here."),
        error(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        error(400, "Developer instruction is not enabled for models/gemma-3-27b-it"),
    ],
)
def test_instructions_move_to_the_first_turn_where_there_is_no_system_role(refusal):
    outcomes, bodies = attempts(lambda r: refusal if len(r.turns) > 1 else "ok")
    assert outcomes[-1].text == "ok"
    assert bodies[-1]["messages"] == [
        {"role": "user", "content": "Route it.\n\nWhere is my parcel?"}
    ]


USAGE = {"prompt_tokens": 12, "completion_tokens": 16}
UNFINISHED = [
    chat_reply(None, "length", USAGE),
    chat_reply("\n", "length", USAGE),
    chat_reply("<think>It could be billing", "length", USAGE),
    chat_reply("[THINK]It could be billing", "length", USAGE),
    chat_reply(None, "length", USAGE, reasoning_content="It could be"),
]


@pytest.mark.parametrize(
    "unfinished", [*UNFINISHED, chat_reply("<think>Hm</think>shi", "length", USAGE)]
)
def test_our_cap_is_raised_for_a_model_that_thinks(unfinished):
    (first, reply), bodies = attempts(thinker(unfinished))
    assert (first.billed, first.prompt_tokens, first.completion_tokens) == (True, 12, 16)
    assert [body["max_tokens"] for body in bodies] == [16, 4096]
    assert reply.text == "ok"


@pytest.mark.parametrize("unfinished", UNFINISHED)
def test_the_callers_cap_is_not_raised(unfinished):
    failure = outcome(unfinished, max_output_tokens=16)
    assert (failure.fault, failure.billed, failure.completion_tokens) == (
        Fault.OUTPUT_CAP,
        True,
        16,
    )
    assert "llm.max_output_tokens" in failure.message


def test_endless_thinking_costs_three_calls():
    outcomes, bodies = attempts(lambda request: UNFINISHED[0])
    assert [body["max_tokens"] for body in bodies] == [16, 4096, 32768]
    assert outcomes[-1].fault is Fault.OUTPUT_CAP


def test_a_raised_cap_stays_within_the_context():
    outcomes, bodies = attempts(lambda request: UNFINISHED[0], context_tokens=508)
    assert [body["max_tokens"] for body in bodies] == [16, 500]
    assert outcomes[-1].fault is Fault.OUTPUT_CAP
    assert "llm.context_tokens" in outcomes[-1].message


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 4096 tokens. However, you requested 4108 tokens "
        "(12 in the messages, 4096 in the completion).",
        "max_tokens is too large: 4096. max_completion_tokens can be at most 2048.",
    ],
)
def test_a_raised_cap_that_is_too_high_gives_way_to_the_servers_own(words):
    def behaviour(request):
        too_high = any(request.body.get(name, 0) > 2048 for name in CAPS)
        return error(400, words) if too_high else thinker(UNFINISHED[0])(request)

    outcomes, bodies = attempts(behaviour)
    assert outcomes[-1].text == "ok"
    assert not bodies[-1].keys() & CAPS


def test_thinking_with_no_opening_tag_is_known_once_seen():
    with MockLlm(lambda request: "Hm.</think>billing") as server:
        model = client(server)
        run(model, settle(model))
    behaviour = thinker(chat_reply("It could be billing", "length"), "Or not.</think>shipping")
    outcomes, _ = attempts(behaviour, dialect=model.dialect)
    assert outcomes[-1].text == "shipping"


def test_no_stop_ends_thinking_in_other_tags():
    kept = "<reasoning>Hm.\n\nYes.</reasoning>\n\nbilling"

    assert outcome(f"{kept}\n\nInput: more", api="completions").text == kept


def test_a_stop_that_ends_a_base_models_thinking_is_applied_here_instead():
    def behaviour(request):
        whole = "<think>Hm.\n\nYes.</think> billing\n\nInput: more"
        return whole.partition("\n\n")[0] if "stop" in request.body else whole

    (first, reply), _ = attempts(behaviour, api="completions")
    assert (first.billed, reply.text) == (True, "billing")
