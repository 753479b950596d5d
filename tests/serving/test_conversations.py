import json

import openai
import pytest
from langchain_core.load import loads
from langchain_core.messages import convert_to_openai_messages

from tests.support.mock_llm import MockLlm
from tests.support.service import ok, refusal
from tests.support.tickets import ALL_ROWS, LABEL_OF, ROWS, job_body


def chat_about(row):
    """Only its first turn tells the label."""
    return [
        {"role": "user", "content": row["text"]},
        {"role": "assistant", "content": "Shall I pass that on?"},
        {"role": "user", "content": "Yes, please."},
    ]


def listener(request):
    return LABEL_OF.get(request.turns[-3], "I cannot tell")


QUERY = ALL_ROWS[-1]
CHAT = chat_about(QUERY)
ODD = [CHAT[0], {"role": "agent", "content": "Hello"}]


@pytest.fixture(scope="module")
def model():
    with MockLlm(listener) as mock:
        yield mock


@pytest.fixture(scope="module")
def job(api, model):
    rows = [{"chat": chat_about(row), "label": row["label"]} for row in ROWS[:30]]
    task = {"conversation": True, "input_fields": ["chat"], "answer_field": "label"}
    search = {"generator": "best", "candidates": [[0, 1]], "shots": 2}
    return api.run(job_body(model, dataset=rows, task=task, search=search, validation=8))["id"]


def messages_for(api, job, chat):
    found = ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": [{"chat": chat}]}))
    return found["prompts"][0]["messages"]


def test_the_holdout_and_predictions_hear_every_turn(api, job):
    inputs = [{"chat": CHAT}, {"chat": json.dumps(CHAT)}]
    found = ok(api.post(f"/v1/jobs/{job}/predictions", json={"inputs": inputs}))
    assert [each["answer"] for each in found["predictions"]] == [QUERY["label"]] * 2
    assert api.result(job)["holdout"]["selected"]["score"] == 1


def test_the_drop_in_route_sends_the_callers_history(api, client, job, model):
    history = [{"role": "system", "content": "A gold customer."}, *CHAT]

    reply = client.chat.completions.create(model=job, messages=history)

    sent = model.requests[-1].body["messages"]
    assert reply.choices[0].message.content == QUERY["label"]
    assert sent == messages_for(api, job, history)
    assert sent[-3:] == CHAT
    assert "A gold customer." in sent[0]["content"]


@pytest.mark.parametrize("generator", ["knn-pool", "hybrid-pool"])
def test_tickets_behind_one_long_system_prompt_get_their_own_examples(api, job, generator):
    def picked(*system):
        chats = [[*system, chat_about(row)[0]] for row in ALL_ROWS[-40:]]
        body = {"inputs": [{"chat": chat} for chat in chats], "generator": generator}
        found = ok(api.post(f"/v1/jobs/{job}/prompts", json=body))["prompts"]
        return [tuple(each["rows"]) for each in found]

    behind = picked({"role": "system", "content": "Explain our exchange rates and fees. " * 200})

    assert behind == picked()
    assert len(set(behind)) > 20


def test_a_tool_loop_goes_back_to_the_model_once_and_whole(client, job, model):
    function, signed = {"name": "f", "arguments": "{}"}, {"google": {"thought_signature": "s"}}
    call = {"id": "call_1", "type": "function", "function": function, "extra_content": signed}
    loop = [
        {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "Hm."},
        {"role": "tool", "tool_call_id": "call_1", "content": "Paid"},
    ]
    client.chat.completions.create(model=job, messages=CHAT + loop)
    assert model.requests[-1].body["messages"][-5:] == CHAT + loop


@pytest.mark.parametrize("route", ["prompts", "predictions"])
@pytest.mark.parametrize(
    ("row", "param", "words"),
    [
        ({"chat": ODD}, "chat.1.role", "'agent'"),
        ({"chat": json.dumps(ODD)}, "chat.1.role", "'agent'"),
        ({"chat": [{"role": ["user"]}]}, "chat.0.role", "unknown role"),
        ({"chat": [{"content": "Hi"}]}, "chat", "list of turns"),
        ({"chat": []}, "chat", "list of turns"),
        (
            {"chat": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "chat.0.content",
            "text",
        ),
        ({"chat": [{"role": "assistant", "tool_calls": [1]}]}, "chat.0.tool_calls", "`name`"),
        ({"text": "Hi"}, "chat", "no field 'chat'"),
    ],
)
def test_a_bad_conversation_is_refused_with_its_place(api, job, route, row, param, words):
    inputs = [{"chat": CHAT}, row]
    problem = refusal(api.post(f"/v1/jobs/{job}/{route}", json={"inputs": inputs}), 422)
    assert problem["param"] == f"inputs.1.{param}"
    assert words in problem["message"]


def test_the_drop_in_route_names_an_unknown_role(client, job):
    with pytest.raises(openai.UnprocessableEntityError, match="agent") as caught:
        client.chat.completions.create(model=job, messages=ODD)
    assert caught.value.param == "messages.1.role"


def test_exports_make_the_scored_prompt_or_say_that_they_cannot(api, job):
    def exported(format):
        return ok(api.get(f"/v1/jobs/{job}/export", params={"format": format}))

    scored = messages_for(api, job, CHAT)
    template = loads(json.dumps(exported("langchain")), allowed_objects="core")
    assert convert_to_openai_messages(template.invoke({"chat": CHAT}).to_messages()) == scored
    assert exported("json")["prompt"]["messages"] + CHAT == scored
    assert "cannot show the examples or the input as turns" in exported("dspy")["metadata"]["usage"]
    assert "cannot hold a varying number of turns" in exported("promptfoo")[0]["content"]
