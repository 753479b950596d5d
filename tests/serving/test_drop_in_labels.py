"""The drop-in routes, for an alias that names the cascade or the classifier."""

import openai
import pytest

from tests.support.mock_llm import error
from tests.support.service import ok
from tests.support.tickets import ALL_ROWS, mostly_right

STRANGE = "The film was far too long, and its plot made no sense."
TOOL = {"type": "function", "function": {"name": "f"}}


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module", autouse=True)
def aliases(api, cascade_job):
    for recipe in ("cascade", "classifier", None):
        body = {"job": cascade_job["id"], "recipe": recipe, "force": True}
        ok(api.put(f"/v1/aliases/drop-in-{recipe or 'plain'}", json=body))


@pytest.fixture(scope="module")
def predicted(api, cascade_job):
    """An input for each source, with what `/predictions` gives for it."""
    texts = [row["text"] for row in ALL_ROWS[120:130]] + [STRANGE]
    body = {"inputs": [{"text": text} for text in texts]}
    found = ok(api.post(f"/v1/jobs/{cascade_job['id']}/predictions", json=body))["predictions"]
    return {each["source"]: (text, each) for text, each in zip(texts, found, strict=True)}


@pytest.fixture
def model(cascade_llm, predicted):
    """It is wordy, so that its own reply can be told from a label."""
    cascade_llm.requests.clear()
    cascade_llm.behaviour = lambda request: f"I would say {mostly_right(request)}."
    yield cascade_llm
    cascade_llm.behaviour = mostly_right


def chat(client, alias, messages, **options):
    create = client.chat.completions.with_raw_response.create
    return create(model=f"drop-in-{alias}", messages=messages, **options)


@pytest.mark.parametrize("source", ["classifier", "both"])
def test_every_shape_of_reply_has_the_prediction(client, model, predicted, source):
    text, expected = predicted[source]

    whole = chat(client, "cascade", [user(text)])
    streamed = chat(
        client, "cascade", [user(text)], stream=True, stream_options={"include_usage": True}
    )
    response = client.responses.with_raw_response.create(model="drop-in-cascade", input=text)
    with client.responses.stream(model="drop-in-cascade", input=text) as stream:
        final = stream.get_final_response()

    first, *_, last = streamed.parse()
    said = [whole.parse().choices[0].message.content, first.choices[0].delta.content]
    assert [*said, response.parse().output_text, final.output_text] == [expected["answer"]] * 4
    for each in (whole, streamed, response):
        assert each.headers["x-casebook-source"] == source
        confidence = float(each.headers["x-casebook-confidence"])
        assert confidence == pytest.approx(expected["confidence"], abs=1e-3)
    is_called = source == "both"
    assert len(model.requests) == (4 if is_called else 0)
    for each in (whole.parse(), last, response.parse(), final):
        assert (each.usage.total_tokens > 0) == is_called


@pytest.mark.parametrize(
    ("before", "options", "reason"),
    [
        ([user("Hello"), {"role": "assistant", "content": "Hi"}], {}, "other turns"),
        ([{"role": "developer", "content": "Refunds are bugs."}], {}, "a system message"),
        ([], {"tools": [TOOL]}, "`tools`"),
        ([], {"response_format": {"type": "json_object"}}, "`response_format`"),
    ],
)
def test_what_the_classifier_has_not_seen_goes_to_the_model(
    api, client, cascade_job, model, predicted, before, options, reason
):
    text, _ = predicted["classifier"]

    reply = chat(client, "cascade", [*before, user(text)], **options)
    with pytest.raises(openai.UnprocessableEntityError, match=reason):
        chat(client, "classifier", [*before, user(text)], **options)

    body = {"inputs": [{"text": text}], "recipe": "cascade"}
    [prompt] = ok(api.post(f"/v1/jobs/{cascade_job['id']}/prompts", json=body))["prompts"]
    [sent] = model.requests
    assert all(turn["content"] in sent.text for turn in [*before, *prompt["messages"]])
    assert reply.headers["x-casebook-source"] == "model"
    assert reply.parse().choices[0].message.content.startswith("I would say")


def test_a_repeat_of_the_instruction_needs_no_call(client, cascade_job, model, predicted):
    system = {"role": "system", "content": cascade_job["spec"]["task"]["instruction"] + "\n"}
    sure = chat(client, "cascade", [system, user(predicted["classifier"][0])], temperature=0)
    alone = chat(client, "classifier", [system, user(STRANGE)])
    assert [each.headers["x-casebook-source"] for each in (sure, alone)] == ["classifier"] * 2
    assert (sure.headers["x-casebook-unused"], model.requests) == ("temperature", [])


def test_an_alias_with_no_recipe_asks_the_model(client, model, predicted):
    reply = chat(client, "plain", [user(predicted["classifier"][0])])
    assert reply.parse().choices[0].message.content.startswith("I would say")


@pytest.mark.parametrize("stream", [False, True])
def test_an_input_that_needs_a_model_that_is_down_gets_an_error(client, model, predicted, stream):
    model.behaviour = lambda request: error(503, "Down")
    with pytest.raises(openai.InternalServerError, match="answered 503"):
        chat(client, "cascade", [user(STRANGE)], stream=stream)
    assert chat(client, "cascade", [user(predicted["classifier"][0])]).status_code == 200
