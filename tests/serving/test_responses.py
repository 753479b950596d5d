import asyncio
import json

import agents
import openai
import pydantic
import pytest
from openai.types.responses import Response as ParsedResponse

from tests.support.mock_llm import Response, error
from tests.support.tickets import shown

TEXT = "I was charged twice."


class Routed(pydantic.BaseModel):
    team: str


def run_agent(client, job, *, streamed=False, **fields):
    async def run():
        async with openai.AsyncOpenAI(base_url=client.base_url, api_key="unused") as own:
            agent = agents.Agent("router", model=agents.OpenAIResponsesModel(job, own), **fields)
            config = agents.RunConfig(tracing_disabled=True)
            if not streamed:
                return await agents.Runner.run(agent, TEXT, run_config=config)
            result = agents.Runner.run_streamed(agent, TEXT, run_config=config)
            async for _ in result.stream_events():
                pass
            return result

    agents.set_trace_processors([])  # its own would send traces to OpenAI
    return asyncio.run(run()).final_output


@pytest.mark.parametrize(
    "given",
    [
        TEXT,
        [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": TEXT}],
        [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": TEXT}]}],
    ],
)
def test_it_sends_what_the_chat_route_sends(client, job, upstream, given):
    before = [] if isinstance(given, str) else given[:-1]
    messages = [*before, {"role": "user", "content": TEXT}]
    chat = client.chat.completions.create(model=job, messages=messages)

    raw = client.responses.with_raw_response.create(model=job, input=given, store=False, tools=[])

    reply, (by_chat, by_responses) = raw.parse(), upstream.requests
    assert (by_responses.path, by_responses.body) == (by_chat.path, by_chat.body)
    assert (reply.status, reply.output_text) == ("completed", chat.choices[0].message.content)
    assert reply.usage.input_tokens == chat.usage.prompt_tokens
    assert raw.headers["x-casebook-job"] == job
    ParsedResponse.model_validate(json.loads(raw.text))


def test_a_stream_comes_word_by_word_and_ends_with_the_whole(client, job, upstream):
    upstream.behaviour = lambda request: "It is billing"

    with client.responses.stream(model=job, input=TEXT, metadata={"a": "b"}) as stream:
        events, final = list(stream), stream.get_final_response()

    assert [e.delta for e in events if e.type == "response.output_text.delta"] == [
        "It ",
        "is ",
        "billing",
    ]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (final.output_text, final.metadata, final.usage.output_tokens) == (
        "It is billing",
        {"a": "b"},
        4,
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_the_cap_ended_is_incomplete(client, job, upstream, stream):
    upstream.behaviour = lambda request: Response("bill", finish_reason="length")

    reply = client.responses.create(
        model=job, input=TEXT, max_output_tokens=20, temperature=0.5, stream=stream
    )

    reply = list(reply)[-1].response if stream else reply
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert {"max_tokens": 20, "temperature": 0.5}.items() <= upstream.requests[0].body.items()


def test_a_base_model_and_a_server_without_stream_options_stream_too(
    client, run_job, job, upstream
):
    base = run_job(llm={"api": "completions"})
    upstream.behaviour = lambda request: (
        error(422, "Extra inputs are not permitted: stream_options")
        if "stream_options" in request.body
        else "billing"
    )
    for model in (base, job):
        with client.responses.stream(model=model, input=TEXT) as stream:
            assert stream.get_final_response().output_text == "billing"
        assert shown(upstream.requests[-1])[1] == TEXT


def test_the_jobs_own_tool_call_is_an_output_item(client, job, upstream):
    upstream.behaviour = lambda request: Response(calls=(("route", {"team": "billing"}),))
    [call] = client.responses.create(model=job, input=TEXT).output
    assert (call.type, call.name, call.arguments) == (
        "function_call",
        "route",
        '{"team": "billing"}',
    )


def test_the_openai_sdk_gets_structured_output(client, job, upstream):
    upstream.behaviour = lambda request: '{"team": "billing"}'

    parsed = client.responses.parse(model=job, input=TEXT, text_format=Routed)
    with client.responses.stream(model=job, input=TEXT, text_format=Routed) as stream:
        streamed = stream.get_final_response()
    turns = [{"role": "user", "content": TEXT}]
    client.chat.completions.parse(model=job, messages=turns, response_format=Routed)

    assert parsed.output_parsed == streamed.output_parsed == Routed(team="billing")
    by_responses, _, by_chat = upstream.requests
    assert by_responses.body | {"stream": False} == by_chat.body


@pytest.mark.parametrize("streamed", [False, True])
def test_the_agents_sdk_gets_structured_output(client, job, upstream, streamed):
    upstream.behaviour = lambda request: '{"team": "billing"}'
    answer = run_agent(client, job, streamed=streamed, output_type=Routed, instructions="Route.")
    assert answer == Routed(team="billing")
    assert (
        "team" in upstream.requests[0].body["response_format"]["json_schema"]["schema"]["required"]
    )


def test_an_agent_calls_its_tools_and_then_answers(client, job, upstream):
    @agents.function_tool
    def owner(topic: str) -> str:
        return f"{topic} team"

    def model(request):
        results = [turn["content"] for turn in request.body["messages"] if turn["role"] == "tool"]
        calls = (("owner", {"topic": "cards"}), ("owner", {"topic": "fees"}))
        return json.dumps({"team": ", ".join(results)}) if results else Response(calls=calls)

    upstream.behaviour = model
    answer = run_agent(client, job, output_type=Routed, tools=[owner])
    assert answer == Routed(team="cards team, fees team")
    assert upstream.requests[0].body["tools"][0]["function"]["name"] == "owner"


def test_settings_reach_the_model_under_their_chat_names(client, job, upstream):
    hints = {"prompt_cache_key": "k", "safety_identifier": "s"}
    client.responses.create(
        model=job,
        input=TEXT,
        reasoning={"effort": "low", "summary": "auto"},
        include=["reasoning.encrypted_content"],
        text={"format": {"type": "text"}, "verbosity": "low"},
        tools=[{"type": "function", "name": "route", "parameters": {}, "strict": None}],
        tool_choice={"type": "function", "name": "route"},
        **hints,
    )
    sent = upstream.requests[0].body
    assert {name: sent[name] for name in sent.keys() - {"model", "messages", "temperature"}} == {
        "reasoning_effort": "low",
        "verbosity": "low",
        "tools": [{"type": "function", "function": {"name": "route", "parameters": {}}}],
        "tool_choice": {"type": "function", "function": {"name": "route"}},
        **hints,
    }


def test_hints_that_the_server_does_not_know_are_left_out(client, job, upstream):
    hints = {"prompt_cache_key": "k", "safety_identifier": "s"}
    upstream.behaviour = lambda request: next(
        (error(400, f"Unknown name {name}") for name in hints if name in request.body), "billing"
    )
    assert client.responses.create(model=job, input=TEXT, **hints).output_text == "billing"


def test_a_reference_to_an_earlier_item_names_vercels_setting(client, job):
    given = [{"type": "item_reference", "id": "msg_1"}, {"role": "user", "content": TEXT}]
    with pytest.raises(openai.UnprocessableEntityError, match=r"Vercel.*store: false"):
        client.responses.create(model=job, input=given)


def test_a_stream_that_breaks_off_is_an_error(client, job, upstream):
    chunk = b'data: {"choices": [{"delta": {"content": "bill"}}]}\n\n'
    upstream.behaviour = lambda request: Response(chunks=[chunk])
    kinds = []
    with pytest.raises(openai.APIError, match="broke off"):
        kinds.extend(
            each.type for each in client.responses.create(model=job, input=TEXT, stream=True)
        )
    assert kinds[-2:] == ["response.output_text.delta", "response.failed"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"tools": [{"type": "web_search"}]}, "tools.0.type"),
        ({"store": True}, "store"),
        ({"input": [{"type": "computer_call"}]}, "input.0.type"),
        ({"input": [{"type": "function_call_output"}]}, "input.0.call_id"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input.0.content.0.type",
        ),
        ({"input": [{"role": "robot", "content": TEXT}]}, "input.0.role"),
        ({"input": []}, "input"),
    ],
)
def test_the_rest_is_refused_by_name(client, job, upstream, fields, param):
    with pytest.raises(openai.UnprocessableEntityError) as refused:
        client.responses.create(**{"model": job, "input": TEXT} | fields)
    assert (refused.value.param, upstream.requests) == (param, [])
