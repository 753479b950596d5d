"""Each way in which a call fails gets the fault that says what to do next."""

import asyncio
import json
import logging
import time
import traceback
from email.utils import formatdate
from urllib.parse import quote

import pytest

from app.models.language_model import Fault
from app.models.openai import OpenAIModel
from casebook.schemas.llm import LlmSpec
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.openai_calls import KEY, chat_reply, client, outcome, run, settle

QUOTA = "You exceeded your current quota, please check your plan and billing details."
GEMINI_429 = [{"error": {"code": 429, "message": QUOTA, "status": "RESOURCE_EXHAUSTED"}}]
LLAMA_OVERFLOW = "the request exceeds the available context size, try increasing it"

ERRORS = {
    Fault.KEY: [
        error(401, "Incorrect API key provided"),
        error(403, "Forbidden"),
        error(400, "API key not valid. Please pass a valid API key."),
    ],
    Fault.CREDIT: [
        error(429, QUOTA, type="insufficient_quota", code="anything"),
        error(402, "Payment required"),
        error(400, "Your credit balance is too low to access the API."),
    ],
    Fault.RATE_LIMITED: [
        Response(status=429, body=GEMINI_429),
        error(429, "Too many tokens, please wait before trying again."),
        error(402, "Too many requests in flight for your balance", {"Retry-After": "1"}),
    ],
    Fault.OVERFLOW: [
        error(400, "Too long", code="context_length_exceeded"),
        error(400, "This model's maximum context length is 8192 tokens, 16 in the completion."),
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        error(400, "No room", type="exceed_context_size_error"),
        error(500, LLAMA_OVERFLOW),
        Response(status=422, body={"error": "`inputs` tokens + `max_new_tokens` must be <= 4096"}),
        Response(status=413, body="<html>Request Entity Too Large</html>"),
    ],
    Fault.FILTERED: [
        error(400, "The response was filtered", code="content_filter", param="prompt"),
        error(403, "This model requires moderation. Your input was flagged for violence."),
    ],
    Fault.SETTINGS: [
        error(404, "The model `m` does not exist", code="model_not_found"),
        Response(status=400, body={"object": "error", "message": "No chat template"}),
        Response(status=405, body=b""),
    ],
    Fault.UNAVAILABLE: [
        error(408, "Timeout"),
        error(500, "Unexpected GPU temperature"),
        error(529, "Overloaded"),
        Response(status=502, body="<html>" + "Bad gateway " * 100_000),
    ],
}


@pytest.mark.parametrize(
    ("fault", "response"), [(fault, one) for fault, some in ERRORS.items() for one in some]
)
def test_errors_are_told_apart(fault, response):
    failure = outcome(response)
    assert (failure.fault, failure.status) == (fault, response.status)
    assert failure.billed is (response.status >= 500)
    assert len(failure.message) < 1000


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "No such model"}},
        [{"error": {"message": "No such model"}}],
        {"error": "No such model"},
        {"message": "No such model"},
        {"detail": "No such model"},
        {"error": {"message": "Provider error", "metadata": {"raw": "No such model"}}},
        {"reason": "No such model"},
        "No such model",
    ],
)
def test_the_endpoints_own_words_are_quoted(body):
    assert "No such model" in outcome(Response(status=404, body=body)).message


@pytest.mark.parametrize(
    ("response", "fault"),
    [
        (error(200, "Slow down", code=429), Fault.RATE_LIMITED),
        (error(200, "Slow down", type="rate_limit_error"), Fault.RATE_LIMITED),
        (error(200, "Pay", code="402"), Fault.CREDIT),
        (error(200, "Provider returned error"), Fault.UNAVAILABLE),
        (Response(body={"choices": [{"text": "bi", "error": {"code": 502}}]}), Fault.UNAVAILABLE),
        (chat_reply("bi", "error"), Fault.UNAVAILABLE),
        (chat_reply(None, "content_filter"), Fault.FILTERED),
        (Response(body={"choices": []}), Fault.UNAVAILABLE),
        (Response(body='{"choices": [{"mess'), Fault.UNAVAILABLE),
        (Response(body=b""), Fault.UNAVAILABLE),
        (Response(body=b"junk", headers={"Content-Encoding": "gzip"}), Fault.UNAVAILABLE),
        (Response(body="<!doctype html><title>Sign in</title>"), Fault.SETTINGS),
        (Response(body={"status": "ok"}), Fault.SETTINGS),
        (Response(drop=True), Fault.UNAVAILABLE),
        (Response(chunks=[b'{"choices"'], drop=True), Fault.UNAVAILABLE),
    ],
)
def test_http_200_is_no_proof_of_an_answer(response, fault):
    failure = outcome(response)
    assert (failure.fault, failure.billed) == (fault, True)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "Retry-After": "2"}, 1.5),
        ({"retry-after-ms": "soon", "Retry-After": "2.5"}, 2.5),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        ({"Retry-After": "-3"}, 0),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert outcome(error(429, "Slow down", headers)).retry_after == seconds


def test_retry_after_as_a_date():
    headers = {"Retry-After": formatdate(time.time() + 3600, usegmt=True)}
    assert 3500 < outcome(error(503, "Back later", headers)).retry_after <= 3600


@pytest.mark.parametrize(
    "response", [Response(hang=True), Response(chunks=[b" "] * 10_000, chunk_delay=0.02)]
)
def test_the_timeout_covers_the_whole_call(response):
    failure = outcome(response, timeout=0.5)
    assert (failure.fault, failure.billed) == (Fault.UNAVAILABLE, True)
    assert "llm.timeout" in failure.message


def test_a_server_that_is_down_costs_nothing_and_is_found_again():
    async def outage(model, server):
        await settle(model)
        server.stop()
        during = await settle(model)
        server.start()
        return *during, *await settle(model)

    with MockLlm() as server:
        model = client(server)
        failure, reply = run(model, outage(model, server))
    assert (failure.fault, failure.billed, reply.text) == (Fault.UNAVAILABLE, False, "ok")


def test_a_redirect_is_not_followed():
    with MockLlm() as elsewhere:
        location = f"{elsewhere.url}/chat/completions"
        failure = outcome(Response(status=307, headers={"Location": location}, body=b""))
    assert (failure.fault, elsewhere.requests) == (Fault.SETTINGS, [])
    assert location in failure.message


TOKEN = "team-token-4711"
ECHO = f"{KEY} {quote(KEY, safe='')} {TOKEN} pin9"


@pytest.mark.parametrize(
    "response",
    [
        error(401, ECHO, {"X-Echo": ECHO}),
        error(200, ECHO),
        error(400, "x" * 490 + KEY),
        Response(status=500, body=json.dumps({"got": ECHO}).replace("/", r"\/")),
        Response(body=f"<html>{ECHO}</html>"),
        Response(status=302, headers={"Location": f"/login?with={ECHO}"}, body=b""),
        Response(headers={f"Not a header {ECHO}": ""}),
    ],
)
def test_an_echoed_secret_reaches_no_message_or_log(response, caplog):
    caplog.set_level(logging.DEBUG)
    failure = outcome(response, headers={"X-Team": f"Bearer {TOKEN}", "X-Pin": "pin9"})
    shown = "".join(traceback.format_exception(failure)) + caplog.text
    assert "[secret]" in failure.message
    assert [part for part in ("sk-test", TOKEN, "pin9") if part in shown] == []


def test_a_key_is_masked_in_an_answer_unless_it_is_a_plain_word():
    assert outcome(f"Your key is {KEY}").text == "Your key is [secret]"
    assert outcome("none", api_key="none").text == "none"


def test_https_to_a_plain_server_is_a_wrong_setting():
    async def speak_http(reader, writer):
        await reader.read(1)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        await reader.read()
        writer.close()

    async def call():
        async with await asyncio.start_server(speak_http, "127.0.0.1") as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            return await settle(OpenAIModel(LlmSpec(base_url=url, model="m")))

    (failure,) = asyncio.run(call())
    assert (failure.fault, failure.billed) == (Fault.SETTINGS, False)
