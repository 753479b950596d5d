import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from pydantic import BaseModel

from tests.support.mock_llm import MockLlm, Response, completion, error
from tests.support.openai_calls import KEY, chat_reply
from tests.support.service import ok, refusal, running
from tests.support.tickets import ALL_ROWS, LABELS, ROWS, job_body, label_of, least_job

QUERY = ALL_ROWS[-1]
ASKED = [{"role": "user", "content": QUERY["text"]}]
CHUNK = b'data: {"choices": [{"index": 0, "delta": {"content": "bill"}}]}\n\n'


def ask(client, model, messages=ASKED, **options):
    """The reply's text, streamed or not."""
    reply = client.chat.completions.create(model=model, messages=messages, **options)
    if not options.get("stream"):
        return reply.choices[0].message.content
    return "".join(chunk.choices[0].delta.content or "" for chunk in reply if chunk.choices)


def prompt_of(api, job, row=QUERY):
    return ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": [row]}))["prompts"][0]


@pytest.mark.parametrize("stream", [False, True])
def test_the_model_gets_the_request_that_the_job_scored(api, client, dataset, llm, stream):
    job = api.run(job_body(llm, dataset=dataset, llm={"api_key": KEY, "extra_body": {"top_k": 3}}))
    scored = [request.body for request in llm.requests]
    calls = api.every(f"/v1/jobs/{job['id']}/calls")
    row = ROWS[next(call["row"] for call in calls if call["split"] == "holdout")]
    llm.behaviour = label_of

    answer = ask(client, job["id"], [{"role": "user", "content": row["text"]}], stream=stream)

    sent = llm.requests[-1]
    assert answer == row["label"]
    assert sent.body.pop("stream") is stream
    assert sent.body in scored
    assert sent.headers["authorization"] == f"Bearer {KEY}"


def test_the_callers_messages_join_the_jobs_prompt(api, client, job, upstream):
    halves = QUERY["text"][:9], QUERY["text"][9:]
    messages = [
        {"role": "system", "content": "My old instruction"},
        {"role": "user", "content": "My old example"},
        {"role": "assistant", "content": "bug"},
        {"role": "user", "content": [{"type": "text", "text": half} for half in halves]},
        {"role": "developer", "content": "One more rule"},
    ]

    reply = client.chat.completions.with_raw_response.create(model=job, messages=messages)

    prompt = prompt_of(api, job)
    instruction, *examples, asked = prompt["messages"]
    system = f"{instruction['content']}\n\nMy old instruction\n\nOne more rule"
    sent = [{"role": "system", "content": system}, *examples, *messages[1:3], asked]
    assert upstream.requests[0].body["messages"] == sent
    assert (reply.headers["x-casebook-job"], reply.headers["x-casebook-source"]) == (job, "model")
    assert json.loads(f"[{reply.headers['x-casebook-rows']}]") == prompt["rows"]


def test_a_tool_call_and_its_result_follow_the_input(api, client, job, upstream):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    later = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "paid"},
    ]
    ask(client, job, ASKED + later)
    assert upstream.requests[0].body["messages"] == prompt_of(api, job)["messages"] + later


@pytest.mark.parametrize("cap", ["max_tokens", "max_completion_tokens"])
def test_the_callers_parameters_win_and_pass_through(client, job, upstream, cap):
    given = {cap: 7, "temperature": 1.5, "seed": 3, "stop": ["x"], "user": "u"}

    ask(client, job, **given, top_p=None, extra_body={"min_p": 0.1})

    sent = upstream.requests[0].body
    del sent["messages"]
    assert sent == given | {"model": "mock", "min_p": 0.1}


def test_the_jobs_own_temperature_and_cap_apply(client, run_job, upstream):
    ask(client, run_job(llm={"temperature": 0.3, "max_output_tokens": 21}), temperature=None)
    sent = upstream.requests[0].body
    assert (sent["temperature"], sent["max_tokens"]) == (0.3, 21)


class Triage(BaseModel):
    label: str
    reason: str


TRIAGE = Triage(label="billing", reason="The card was charged twice. " * 20)


def within_limits(request):
    """Writes a long object, as far as the request's cap and stop let it."""
    text, cap = TRIAGE.model_dump_json(), request.body.get("max_tokens", 4096)
    if len(text) > 4 * cap:
        return Response(text[: 4 * cap], finish_reason="length")
    if "tools" in request.body:
        return Response(calls=(("Triage", TRIAGE.model_dump()),))
    return text.partition(request.body.get("stop", "\0"))[0]


@pytest.mark.parametrize(
    ("llm", "cap"),
    [
        ({}, None),
        ({"max_output_tokens": 8}, None),
        ({"extra_body": {"max_tokens": 8, "stop": "."}}, None),
        ({"max_output_tokens": 2000}, 2000),
    ],
)
def test_a_schema_or_a_tool_is_not_held_to_a_labels_limits(client, run_job, upstream, llm, cap):
    job = run_job(llm=llm)
    upstream.behaviour = within_limits
    asked = {"model": job, "messages": ASKED}

    shaped = client.chat.completions.parse(**asked, response_format=Triage)
    called = client.chat.completions.parse(**asked, tools=[openai.pydantic_function_tool(Triage)])
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(**asked, response_format=Triage, max_tokens=9)

    assert shaped.choices[0].message.parsed == TRIAGE
    assert called.choices[0].message.tool_calls[0].function.parsed_arguments == TRIAGE
    assert [request.body.get("max_tokens") for request in upstream.requests] == [cap, cap, 9]


def test_a_tool_call_that_came_whole_is_streamed(client, job, upstream):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    upstream.behaviour = lambda request: chat_reply(None, role="assistant", tool_calls=[call])
    with client.chat.completions.stream(model=job, messages=ASKED) as stream:
        (streamed,) = stream.get_final_completion().choices[0].message.tool_calls
    assert streamed.function.arguments == '{"a": 1}'


def test_a_caller_cannot_change_what_the_operator_fixed(tmp_path, llm):
    named = {"base_url": llm.url, "model": "mock", "extra_body": {"store": False}}
    with running(home=tmp_path, endpoints={"shared": named}) as service:
        body = least_job(llm)
        job = service.api.run(body | {"llm": {"endpoint": "shared"}})["id"]
        chat = {"model": job, "messages": ASKED, "store": True, "seed": 1}
        ok(service.api.post("/v1/chat/completions", json=chat))
    assert (llm.requests[-1].body["store"], llm.requests[-1].body["seed"]) == (False, 1)


def test_a_task_of_several_fields_takes_a_json_object(api, client, run_job, upstream):
    rows = [row | {"plan": "free"} for row in ROWS[:30]]
    task = {"input_fields": ["text", "plan"], "answer_field": "label"}
    job = run_job(dataset=rows, task=task)

    def post(content):
        messages = [{"role": "system", "content": ""}, {"role": "user", "content": content}]
        return api.post("/v1/chat/completions", json={"model": job, "messages": messages})

    ok(post(json.dumps({"plan": 3, "text": "{a} {{b}}", "label": "bug"})))
    assert upstream.requests[0].turns[-1] == "text: {a} {{b}}\nplan: 3"
    for content, code, words in [
        ("Where is it?", "input_not_object", '{"text": "…", "plan": "…"}'),
        ("[" * 50_000, "input_not_object", "JSON object"),
        ('{"text": "a"}', "missing_field", "'plan'"),
        ('{"text": "a", "plan": NaN}', "invalid_number", "NaN"),
    ]:
        problem = refusal(post(content), 422)
        assert (problem["code"], problem["param"]) == (code, "messages.1.content")
        assert words in problem["message"]
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        ([], "missing_input"),
        ([{"role": "system", "content": "a"}], "missing_input"),
        ([{"role": "user"}], "input_not_text"),
        ([{"role": "user", "content": []}], "input_not_text"),
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}], "input_not_text"),
        ([{"content": "a"}], "missing_field"),
    ],
)
def test_a_request_without_an_input_is_refused(client, job, upstream, messages, code):
    with pytest.raises(openai.UnprocessableEntityError) as caught:
        ask(client, job, messages)
    assert (caught.value.code, upstream.requests) == (code, [])


@pytest.mark.parametrize(("model", "cure"), [("gpt-4o", "PUT /v1/aliases"), ("job_1", "/v1/jobs")])
def test_an_unknown_model_is_refused_with_the_cure(client, model, cure):
    with pytest.raises(openai.NotFoundError, match=cure):
        ask(client, model)
    with pytest.raises(openai.NotFoundError, match=cure):
        client.models.retrieve(model)


def test_the_models_are_the_aliases_and_the_jobs(api, client, job):
    ok(api.put("/v1/aliases/listed:v1", json={"job": job}))

    listed = {model.id: model for model in client.models.list()}

    for name in ("listed:v1", job):
        assert client.models.retrieve(name) == listed[name]
        assert (listed[name].object, listed[name].job) == ("model", job)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("response", "status", "code"),
    [
        (error(401, f"Bad key {KEY}"), 502, "key_refused"),
        (error(429, f"Slow down {KEY}", {"Retry-After": "3"}), 429, "rate_limited"),
        (error(400, f"Unknown parameter max_tokens, {KEY}"), 400, "endpoint_refused"),
        (error(400, f"Past the context length, {KEY}"), 400, "context_overflow"),
        (error(200, f"Broken {KEY}", code=503), 502, "endpoint_unavailable"),
        (Response(status=500, body=f"<html>{KEY}"), 502, "endpoint_unavailable"),
    ],
)
def test_an_upstream_error_comes_in_openais_shape(
    client, job, upstream, response, status, code, stream
):
    upstream.behaviour = lambda request: response

    with pytest.raises(openai.APIStatusError) as caught:
        ask(client, job, stream=stream)

    assert (caught.value.status_code, caught.value.code) == (status, code)
    assert "[secret]" in caught.value.body["message"]
    assert KEY not in caught.value.response.text
    assert caught.value.response.headers.get("retry-after") == response.headers.get("Retry-After")
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(
    ("rest", "drop", "code"),
    [
        (
            [b'data: {"error": {"code": 429, "message": "%b"}}\n\n' % KEY.encode()],
            False,
            "rate_limited",
        ),
        (
            [b'event: error\r\ndata:{"error": "sk-test', b'/0123456789"}'],
            False,
            "endpoint_unavailable",
        ),
        ([b'data: {"choi'], True, "endpoint_unavailable"),
        ([b'data: {"choices": []}\n'], True, "endpoint_unavailable"),
        ([b"data: " + b"x" * 2**20], False, "reply_too_large"),
    ],
)
def test_an_error_midway_ends_the_stream_in_openais_shape(client, job, upstream, rest, drop, code):
    upstream.behaviour = lambda request: Response(chunks=[CHUNK, *rest], drop=drop)
    stream = client.chat.completions.create(model=job, messages=ASKED, stream=True)

    assert next(stream).choices[0].delta.content == "bill"
    with pytest.raises(openai.APIError) as caught:
        list(stream)

    assert caught.value.code == code
    assert KEY not in str(caught.value.body)


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_stays_as_written_but_for_the_key(client, job, upstream, stream):
    upstream.behaviour = lambda request: f'"error" é {KEY}'
    assert ask(client, job, stream=stream) == '"error" é [secret]'


def test_a_stream_comes_through_byte_for_byte(api, job, upstream):
    sent = ': ping\r\n\r\ndata: {"error": null, "a": "é\u2028"}\n\ndata: [DONE]\n\n'.encode()
    upstream.behaviour = lambda request: Response(chunks=[bytes([byte]) for byte in sent])
    chat = {"model": job, "messages": ASKED, "stream": True}
    assert api.post("/v1/chat/completions", json=chat).content == sent


def test_a_server_that_cannot_stream_still_gives_a_stream(client, job, upstream):
    upstream.behaviour = lambda request: Response(body=completion(request, "a b"))
    assert ask(client, job, stream=True) == "a b"


@pytest.mark.parametrize(
    ("path", "stream"), [("chat", False), ("chat", True), ("predictions", False)]
)
def test_a_caller_who_leaves_closes_the_upstream_call(api, dataset, llm, path, stream):
    short = job_body(llm, dataset=dataset, validation=10, holdout=0, budget={"max_calls": 30})
    job = api.run(short)["id"]
    llm.stop()
    route, body = {
        "chat": ("/v1/chat/completions", {"model": job, "messages": ASKED, "stream": stream}),
        "predictions": (f"/v1/jobs/{job}/predictions", {"inputs": [QUERY]}),
    }[path]
    content = json.dumps(body)
    request = (
        f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(content)}\r\n\r\n{content}"
    )
    with (
        socket.create_server(("127.0.0.1", llm.port)) as listener,
        socket.create_connection(("127.0.0.1", api.base_url.port), timeout=30) as caller,
    ):
        listener.settimeout(30)
        caller.sendall(request.encode())
        with listener.accept()[0] as call:
            call.settimeout(30)
            if stream:
                call.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + CHUNK)
                # The stream never ends, so this arrives only if nothing buffers it.
                with caller.makefile("rb") as lines:
                    assert any(b"bill" in line for line in lines)
            else:
                call.recv(1, socket.MSG_PEEK)
            caller.close()
            with call.makefile("rb") as until_closed:
                assert until_closed.read().startswith(b"POST /v1/chat/completions")


def test_requests_share_a_connection_to_the_model(api, client, job, upstream):
    for stream in (False, True, False):
        ask(client, job, stream=stream)
    ok(api.post(f"/v1/jobs/{job}/predictions", json={"inputs": [QUERY]}))
    assert len({request.client_port for request in upstream.requests}) == 1


def test_callers_wait_on_the_model_together_and_hold_no_database_connection(
    shared_service, client, job, upstream
):
    callers = 48
    together = threading.Barrier(callers, timeout=60)

    def once_all_have_come(request):
        # More callers than there are threads or pooled connections.
        together.wait()
        return "bug"

    upstream.behaviour = once_all_have_come
    with ThreadPoolExecutor(callers) as pool:
        answers = list(pool.map(lambda _: ask(client, job), range(callers)))
    assert answers == ["bug"] * callers


def test_a_target_that_the_job_never_called_is_adapted_to_once(client, run_job, upstream):
    def reasoner(request):
        if "max_tokens" in request.body:
            return error(400, "Unsupported parameter", param="max_tokens")
        return "bug"

    with MockLlm(reasoner) as target:
        job = run_job(target_llm={"base_url": target.url, "model": "big"})
        assert ask(client, job) == "bug"
        before = len(target.requests)
        assert ask(client, job, max_tokens=9) == "bug"

    (last,) = target.requests[before:]
    assert (last.body["model"], last.body["max_completion_tokens"]) == ("big", 9)
    assert "authorization" not in last.headers
    assert upstream.requests == []


@pytest.fixture(scope="module")
def base_model_job(run_job):
    return run_job(llm={"api": "completions"})


@pytest.mark.parametrize("stream", [False, True])
def test_a_base_model_continues_the_text(api, client, base_model_job, upstream, stream):
    upstream.behaviour = lambda request: " billing, I think\n\nInput: more"

    answer = ask(client, base_model_job, stream=stream, max_tokens=9, temperature=1, stop=",")

    (sent,) = upstream.requests
    assert (answer, sent.path) == ("billing", "/v1/completions")
    assert sent.body["prompt"] == prompt_of(api, base_model_job)["text"]
    assert (sent.body["max_tokens"], sent.body["temperature"]) == (9, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"n": 2},
        {"response_format": {"type": "json_object"}},
        {"tools": [{"type": "function", "function": {"name": "f"}}]},
        {"messages": [*ASKED, {"role": "assistant", "content": "b"}]},
    ],
)
def test_a_base_model_refuses_what_it_cannot_do(client, base_model_job, options):
    with pytest.raises(openai.UnprocessableEntityError) as caught:
        ask(client, base_model_job, **options)
    assert [caught.value.param] == list(options)


def test_a_result_on_the_local_model_is_served(api, client, dataset):
    body = {
        "dataset": dataset,
        "validation": 4,
        "holdout": 0,
        "task": {"format": "text"},
        "llm": {"endpoint": "local"},
        "search": {"generator": "best", "candidates": [[0, 1, 2, 3, 4]]},
    }
    job = api.run(body)["id"]

    whole = client.chat.completions.create(model=job, messages=ASKED, n=1)
    with client.chat.completions.stream(
        model=job, messages=ASKED, stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()
    cut = client.chat.completions.create(model=job, messages=ASKED, max_tokens=1)

    assert whole.choices[0].message.content in LABELS
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert (whole.choices[0].finish_reason, streamed.usage) == ("stop", whole.usage)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", 1)
