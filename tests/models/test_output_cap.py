"""Thinking is counted, and the output cap goes up and down until the model can answer."""

import asyncio
from dataclasses import replace

import pytest

from app.models.language_model import Fault
from casebook.prompting.dialect import Dialect
from tests.support.mock_llm import MockLlm, error
from tests.support.openai_calls import attempts, chat_reply, client, outcome, prompt, run, settle
from tests.support.providers import LIMIT_REACHED, cap_of, groq, hidden_thinker, vllm

RAISED = Dialect(output_cap=4096)


def caps(bodies):
    return [cap_of(body) for body in bodies]


@pytest.mark.parametrize(
    ("usage", "written"),
    [
        ({"prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 932}, 902),
        ({"prompt_tokens": 30, "completion_tokens": 902, "total_tokens": 932}, 902),
        ({"prompt_tokens": 30, "total_tokens": 932}, 902),
        ({"prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 0}, 2),
        ({"total_tokens": 932}, 924),
    ],
)
def test_output_is_all_that_the_prompt_does_not_account_for(usage, written):
    assert outcome(chat_reply("ok", usage=usage)).completion_tokens == written


def test_part_of_an_answer_after_hidden_thinking_raises_the_cap():
    (first, reply), bodies = attempts(hidden_thinker(lambda request: "shipping"))
    assert (caps(bodies), first.completion_tokens, reply.text) == ([16, 4096], 16, "shipping")


def test_part_of_an_answer_under_the_callers_cap_is_no_wrong_answer():
    (failure,), _ = attempts(hidden_thinker(lambda request: "shipping"), max_output_tokens=50)
    assert failure.fault is Fault.OUTPUT_CAP
    assert "llm.max_output_tokens" in failure.message


def test_a_long_answer_that_the_callers_cap_ended_is_still_an_answer():
    usage = {"prompt_tokens": 9, "completion_tokens": 90, "total_tokens": 109}
    assert outcome(chat_reply("and " * 90, "length", usage), max_output_tokens=100).cut_off


def test_a_400_for_the_output_limit_raises_the_cap_and_is_billed():
    (first, reply), bodies = attempts(lambda r: "ok" if cap_of(r.body) > 900 else LIMIT_REACHED)
    assert (caps(bodies), reply.text) == ([16, 4096], "ok")
    assert (first.billed, first.estimated) == (True, True)
    assert (first.prompt_tokens, first.completion_tokens) == (8, 16)


def test_a_400_for_the_callers_output_limit_names_that_setting():
    failure = outcome(LIMIT_REACHED, max_output_tokens=50)
    assert (failure.fault, failure.completion_tokens) == (Fault.OUTPUT_CAP, 50)
    assert "llm.max_output_tokens" in failure.message


@pytest.mark.parametrize(
    ("fields", "sent"), [({}, 16), ({"context_tokens": 21}, 16), ({"max_output_tokens": 5}, 5)]
)
def test_only_the_caller_may_set_a_cap_under_16(fields, sent):
    _, bodies = attempts(lambda request: "ok", replace(prompt(), reply_tokens=13), **fields)
    assert caps(bodies) == [sent]


def openai_tokens_a_minute(request):
    words = "Request too large for o3 on tokens per min (TPM): Limit 3000, Requested 4104."
    return error(429, words) if (cap_of(request.body) or 9999) > 3000 else THINKER(request)


THINKER = hidden_thinker(lambda request: "shipping")
LIMITED = {
    "vLLM": vllm(THINKER, context=4096),
    "Groq": groq(THINKER, limit=3000),
    "Groq, too low once": groq(THINKER, limit=950),
    "OpenAI": openai_tokens_a_minute,
}


@pytest.mark.parametrize("name", LIMITED)
def test_a_raised_cap_that_does_not_fit_is_lowered_once_for_all_prompts(name):
    async def two(model):
        return await settle(model), await settle(model, prompt("Where is my packet?"))

    with MockLlm(LIMITED[name]) as server:
        model = client(server)
        first, second = run(model, two(model))
    assert (first[-1].text, [reply.text for reply in second]) == ("shipping", ["shipping"])
    stored = Dialect.model_validate_json(model.dialect.model_dump_json())
    assert len(attempts(LIMITED[name], dialect=stored)[1]) == 1


@pytest.mark.parametrize("name", ["vLLM", "Groq"])
def test_a_prompt_that_fits_under_no_cap_costs_the_others_nothing(name):
    async def long_ones(model):
        return [await settle(model, prompt("word " * words)) for words in (5000, 6000)]

    with MockLlm(LIMITED[name]) as server:
        model = client(server, RAISED)
        first, longer = run(model, long_ones(model))
    assert (first[-1].fault, [each.fault for each in longer]) == (Fault.OVERFLOW, [Fault.OVERFLOW])
    assert not any(failure.billed for failure in first)
    assert model.dialect == RAISED


def test_a_prompt_that_leaves_no_room_to_think_is_too_long():
    outcomes, _ = attempts(vllm(THINKER, context=600))
    assert outcomes[-1].fault is Fault.OVERFLOW
    assert "search.shots" in outcomes[-1].message


def test_samples_of_one_prompt_find_its_cap_together():
    async def crowd(model):
        return await asyncio.gather(*(settle(model) for _ in range(16)))

    with MockLlm(LIMITED["Groq, too low once"]) as server:
        model = client(server)
        assert {outcomes[-1].text for outcomes in run(model, crowd(model))} == {"shipping"}


def test_the_callers_cap_is_never_lowered():
    (failure,), _ = attempts(LIMITED["Groq"], max_output_tokens=4096)
    assert failure.fault is Fault.OVERFLOW
