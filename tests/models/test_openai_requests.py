"""Where requests go, over which connections, and the pass-through of a caller's own."""

import asyncio
import json
import threading

import httpx
import pytest

from app.models.address import check_address, host_fields, route_url
from app.models.language_model import CallFailed, Fault
from casebook.errors import Invalid
from casebook.prompting.dialect import Dialect
from casebook.schemas.limits import CONCURRENCY
from casebook.schemas.llm import LlmSpec
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.openai_calls import KEY, PROMPT, client, run, settle


def request_to(path, **fields):
    with MockLlm() as server:
        model = client(server, base_url=server.url.replace("/v1", path), **fields)
        run(model, settle(model))
    return server.requests[0]


@pytest.mark.parametrize("path", ["/v1", "/v1/", "/v1/chat/completions", "/v1/completions/ "])
def test_any_spelling_of_the_base_url_reaches_the_route(path):
    assert request_to(path).path == "/v1/chat/completions"
    base = request_to(path, api="completions")
    assert (base.path, base.body["prompt"]) == ("/v1/completions", PROMPT.text)


def test_classic_azure_gets_its_version_and_its_header():
    request = request_to("/openai/deployments/gpt?api-version=2024-10-21")
    assert request.path == "/openai/deployments/gpt/chat/completions"
    assert request.query == {"api-version": "2024-10-21"}
    assert request.headers["api-key"] == KEY
    assert "authorization" not in request.headers


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"api_key": f"{KEY}\n"}, f"Bearer {KEY}"),
        ({"api_key": None}, None),
        ({"api_key": ""}, None),
        ({"headers": {"authorization": "Basic abc"}}, "Basic abc"),
    ],
)
def test_authorization(fields, sent):
    assert request_to("/openai/v1", **fields).headers.get("authorization") == sent


@pytest.mark.parametrize(
    ("query", "path"),
    [
        ("", "/openai/v1/chat/completions"),
        ("?api-version=1", "/openai/deployments/gpt/chat/completions?api-version=1"),
    ],
)
def test_a_bare_azure_resource_is_completed(query, path):
    llm = LlmSpec(base_url=f"https://example.openai.azure.com/{query}", model="gpt")
    assert route_url(llm).raw_path.decode() == path


def test_only_openrouter_is_told_not_to_compress():
    assert host_fields(httpx.URL("https://openrouter.ai/api/v1")) == {
        "plugins": [{"id": "context-compression", "enabled": False}]
    }
    assert host_fields(httpx.URL("https://openrouter.ai.example/v1")) == {}


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"base_url": "llm.example:8000/v1"}, "invalid_url"),
        ({"base_url": "ftp://llm.example"}, "invalid_url"),
        ({"base_url": "http://llm.example:99999"}, "invalid_url"),
        ({"base_url": "http://[::1"}, "invalid_url"),
        ({"base_url": "http://me:hush@llm.example"}, "key_in_url"),
        ({"base_url": "http://llm.example?api-key=hush"}, "key_in_url"),
        ({"api_key": "hush\nhush"}, "invalid_key"),
        ({"api_key": "hush…"}, "invalid_key"),
        ({"headers": {"X-Key: hush": ""}}, "invalid_header"),
        ({"headers": {"X-Key": "hush\r\nMore: 1"}}, "invalid_header"),
        ({"headers": {"Host": "hush"}}, "invalid_header"),
        ({"extra_body": {"stream": True}}, "reserved_field"),
    ],
)
def test_what_cannot_be_sent_is_refused_without_quoting_it(fields, code):
    with pytest.raises(Invalid) as caught:
        check_address(LlmSpec(**{"base_url": "http://llm.example"} | fields))
    assert caught.value.code == code
    assert "hush" not in caught.value.message


def test_the_largest_concurrency_is_reached_and_its_connections_are_kept():
    together = threading.Barrier(CONCURRENCY, timeout=60)

    async def two_waves(model):
        for _ in range(2):
            await asyncio.gather(*(model.complete(PROMPT, 0) for _ in range(CONCURRENCY)))

    with MockLlm(lambda request: str(together.wait())) as server:
        model = client(server)
        run(model, two_waves(model))
    assert server.peak == CONCURRENCY
    assert len({request.client_port for request in server.requests}) == CONCURRENCY


def test_a_cancelled_call_leaves_the_client_usable():
    async def cancel_then_call(model, server):
        call = asyncio.create_task(model.complete(PROMPT, 0))
        while not server.in_flight:
            await asyncio.sleep(0.01)
        call.cancel()
        await asyncio.wait([call])
        return call.cancelled(), (await model.complete(PROMPT, 0)).text

    responses = iter([Response(hang=True), "second"])
    with MockLlm(lambda request: next(responses)) as server:
        model = client(server)
        assert run(model, cancel_then_call(model, server)) == (True, "second")


def forwarded(response, body, **fields):
    """The pieces that came back, and the body that the server got."""

    async def read(model):
        async with model.forward({"messages": PROMPT.messages} | body) as reply:
            return [piece async for piece in reply.aiter_bytes()]

    with MockLlm(lambda request: response) as server:
        model = client(server, **fields)
        return run(model, read(model)), server.requests[0].body


def test_a_forwarded_body_is_put_in_the_servers_dialect():
    pieces, sent = forwarded(
        "billing",
        {"model": "alias", "max_tokens": 5, "temperature": 0, "user": "u", "seed": 2},
        dialect=Dialect().without("max_tokens", "temperature", "system"),
        extra_body={"seed": 1, "top_k": 3},
    )
    assert json.loads(b"".join(pieces))["choices"][0]["message"]["content"] == "billing"
    assert [turn["role"] for turn in sent.pop("messages")] == ["user"]
    assert sent == {"model": "m", "max_completion_tokens": 5, "user": "u", "seed": 2, "top_k": 3}


def test_a_stream_is_handed_over_before_it_ends():
    async def first_piece(model):
        async with model.forward({"messages": PROMPT.messages, "stream": True}) as reply:
            return await anext(reply.aiter_bytes())

    with MockLlm(lambda request: Response(chunks=[b"data: 1\n\n"], chunk_delay=3600)) as server:
        model = client(server)
        assert run(model, first_piece(model)) == b"data: 1\n\n"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("response", "fault", "status"),
    [
        (error(401, f"Bad key {KEY}"), Fault.KEY, 401),
        (error(200, f"Slow down, {KEY}", code=429), Fault.RATE_LIMITED, 429),
        (Response(body=f"<html>{KEY}"), Fault.SETTINGS, None),
        (Response(hang=True), Fault.UNAVAILABLE, None),
        (Response(chunks=[b"data: 1\n\n"], drop=True), Fault.UNAVAILABLE, None),
    ],
)
def test_a_forwarded_call_fails_as_any_other(response, fault, status, stream):
    with pytest.raises(CallFailed) as caught:
        forwarded(response, {"stream": stream}, timeout=0.3 if response.hang else 30)
    assert (caught.value.fault, caught.value.status) == (fault, status)
    assert KEY not in caught.value.message
