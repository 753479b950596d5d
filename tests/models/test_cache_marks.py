"""A provider that bills for writing to its cache is told which part of a prompt comes again."""

import pytest

from casebook.prompting.compose import compose
from casebook.prompting.conversation import content_text
from casebook.prompting.pickers import NoExamples, RandomRows, TopSubset
from casebook.prompting.pool import Pool
from casebook.prompting.query import Query
from casebook.prompting.recipe import Recipe
from casebook.schemas.task import Task
from tests.support.mock_llm import MockLlm, error
from tests.support.openai_calls import attempts, client, run, settle
from tests.support.providers import PromptCache
from tests.support.responses_api import responses_api

ROWS = {number: {"text": f"Row {number}. " + "word " * 400, "label": "a"} for number in range(9)}
FIXED = TopSubset.of(4, [(0, 1, 2, 3)])
MARK = "prompt_cache_breakpoint"


def prompts(picker=FIXED, **fields):
    settled = {"input_fields": ["text"], "answer_field": "label", "instruction": "Route it."}
    pool = Pool(Task(**settled | {"metric": "exact", "format": "chat"} | fields), ROWS)
    queries = (Query({"text": f"Question {number}"}, number=number) for number in range(3))
    return [compose(Recipe(picker), pool, query).prompt for query in queries]


def cache_use(asked, model="gpt-6-luna"):
    """Whether each call wrote to the cache, and whether it read from it."""

    async def in_turn(model):
        return [(await settle(model, each))[-1] for each in asked]

    with MockLlm(PromptCache()) as server:
        caller = client(server, model=model)
        replies = run(caller, in_turn(caller))
    for prompt, request in zip(asked, server.requests, strict=True):
        sent = [content_text(turn["content"]) for turn in request.body["messages"]]
        assert sent == [turn["content"] for turn in prompt.messages]
    return [
        ("write" if r.cache_write_tokens else "read" if r.cached_tokens else "") for r in replies
    ]


@pytest.mark.parametrize("format", ["chat", "text"])
def test_fixed_examples_are_written_once_and_then_read(format):
    assert cache_use(prompts(format=format)) == ["write", "read", "read"]


def test_a_long_instruction_is_too():
    assert cache_use(prompts(NoExamples.of(), instruction="Rule. " * 900)) == [
        "write",
        "read",
        "read",
    ]


def test_examples_that_change_with_the_input_are_never_written():
    assert cache_use(prompts(RandomRows(4))) == ["", "", ""]


def test_a_model_of_another_name_shows_it_by_its_first_bill():
    assert cache_use(prompts(), model="my-deployment") == ["write", "write", "read"]


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "gpt-5.5"},
        {"model": "gpt-35-turbo"},
        {"model": "gpt-oss-120b"},
        {"model": "gpt-6-luna", "extra_body": {"prompt_cache_options": None}},
    ],
)
def test_other_servers_get_the_plain_request(fields):
    _, (body,) = attempts(lambda request: "ok", prompts()[0], **fields)
    assert "prompt_cache" not in str(body)


@pytest.mark.parametrize("name", ["prompt_cache_options", MARK])
def test_a_server_that_refuses_either_field_gets_neither(name):
    refusal = error(400, f"Unknown parameter: '{name}'.", param=f"messages[7].content[0].{name}")
    (_, reply), (_, body) = attempts(
        lambda request: refusal if name in str(request.body) else "ok",
        prompts()[0],
        model="openai/gpt-5.6-sol",
    )
    assert (reply.text, "prompt_cache" in str(body)) == ("ok", False)


def test_the_responses_api_gets_the_same_mark():
    server = responses_api(lambda request: "ok")
    _, (body,) = attempts(server, prompts()[0], model="gpt-6-luna", api="responses")
    assert [number for number, item in enumerate(body["input"]) if MARK in str(item)] == [7]
    assert body["prompt_cache_options"] == {"mode": "explicit"}
