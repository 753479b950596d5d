"""What an application sends beside its input reaches the model, in every kind of prompt."""

import openai
import pytest

from casebook.prompting.cache_marks import CACHE_MARK, cache_fields
from casebook.prompting.caller_messages import CallerMessages
from casebook.prompting.dialect import fold_system
from casebook.prompting.own_prompt import own_prompt
from casebook.prompting.render import renderer
from casebook.schemas.recipe import OwnPrompt
from casebook.schemas.task import Task
from tests.support.mock_llm import error
from tests.support.service import ok
from tests.support.tickets import ALL_ROWS, ROWS

TASK = Task(instruction="Sort it.", input_fields=["text"], answer_field="label")
QUERY = ALL_ROWS[-1]
ASKED = {"role": "user", "content": QUERY["text"]}
SYSTEM = {"role": "system", "content": "You work for Acme."}
EARLIER = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi there"}]
IMAGE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
MARK = {"cache_control": {"type": "ephemeral"}}


def send(client, job, messages, **options):
    return client.chat.completions.with_raw_response.create(model=job, messages=messages, **options)


def own_messages(api, job):
    found = ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": [QUERY]}))
    return found["prompts"][0]["messages"]


def test_a_text_prompt_has_them_in_order_and_caches_up_to_the_earlier_turns():
    render = renderer(TASK.replace(format="text"), [{"text": "a", "label": "x"}])

    prompt = render({"text": "b"}, CallerMessages([SYSTEM], EARLIER))

    fixed = "Sort it.\n\nYou work for Acme.\n\nInput: a\nAnswer: x\n\n"
    rest = (
        "The conversation before this input:\nUser: Hello\nAssistant: Hi there\n\nInput: b\nAnswer:"
    )
    assert prompt.messages == ({"role": "user", "content": fixed + rest},)
    assert prompt.fixed.characters == len(fixed)


@pytest.mark.parametrize("opening", [[], [{"role": "developer", "content": "Mine."}]])
def test_the_callers_own_prompt_takes_them_too(opening):
    example = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "x"}]
    own = OwnPrompt(messages=[*opening, *example, {"role": "user", "content": "Is: {{text}}"}])

    prompt = own_prompt(TASK, own, {"text": "b"}, CallerMessages([SYSTEM], EARLIER))

    first = {"role": "developer", "content": "Mine.\n\nYou work for Acme."} if opening else SYSTEM
    assert list(prompt.messages) == [
        first,
        *example,
        *EARLIER,
        {"role": "user", "content": "Is: b"},
    ]
    assert prompt.fixed.turns == 3
    assert prompt.text.startswith(f"{first['content']}\n\na\n\nx\n\n")
    assert prompt.text.endswith("Assistant: Hi there\n\nIs: b")


def test_our_cache_mark_ends_the_examples_or_else_the_system_message():
    long = {"role": "system", "content": [{"type": "text", "text": "word " * 900, **MARK}]}
    caller = CallerMessages([long], EARLIER)

    def marked(exemplars):
        turns = cache_fields(renderer(TASK, exemplars)(QUERY, caller))["messages"]
        assert turns[0]["content"][-1].items() >= MARK.items()
        return [number for number, turn in enumerate(turns) if CACHE_MARK in str(turn)]

    assert (marked(ROWS[:2]), marked([])) == ([3], [0])


def test_an_image_stays_where_a_server_has_no_system_role():
    [folded] = fold_system([SYSTEM, IMAGE])
    assert folded["content"] == [{"type": "text", "text": SYSTEM["content"]}, *IMAGE["content"]]


def test_parts_names_and_tool_turns_go_as_they_came(api, client, job, upstream):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    earlier = [
        IMAGE,
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Paid"},
        {"role": "assistant", "content": "Seen.", "name": "bot"},
    ]
    system = [{"type": "text", "text": "Rules. ", **MARK}, {"type": "text", "text": "Today."}]
    asked = ASKED | {"name": "ann", "content": [{"type": "text", "text": QUERY["text"], **MARK}]}
    upstream.behaviour = lambda request: "bug"

    send(client, job, [{"role": "developer", "content": system}, *earlier, asked])

    instruction, *examples, _ = own_messages(api, job)
    ours = {"type": "text", "text": instruction["content"]}
    first = {"role": "system", "content": [ours, system[0] | {"text": "\n\nRules. "}, system[1]]}
    assert upstream.requests[0].body["messages"] == [first, *examples, *earlier, asked]


def test_a_repeated_instruction_is_sent_once_and_a_greeting_gets_a_turn_before_it(
    api, client, job, upstream
):
    *ours, _ = own_messages(api, job)
    repeated = {"role": "system", "content": f" {ours[0]['content']}\n"}

    send(client, job, [repeated, EARLIER[1], ASKED])

    opening = {"role": "user", "content": "[The conversation starts.]"}
    assert upstream.requests[0].body["messages"] == [*ours, opening, EARLIER[1], ASKED]


def test_the_responses_route_forwards_its_instructions(client, job, upstream):
    client.responses.create(model=job, instructions=SYSTEM["content"], input=[*EARLIER, ASKED])
    sent = upstream.requests[0].body["messages"]
    assert sent[0]["content"].endswith("\n\nYou work for Acme.")
    assert sent[-3:] == [*EARLIER, ASKED]


def test_a_server_that_never_saw_a_system_message_may_refuse_the_role(client, run_job, upstream):
    job = run_job(task={"instruction": "", "labels": []})
    upstream.behaviour = lambda request: (
        error(400, "System role not supported")
        if request.body["messages"][0]["role"] == "system"
        else "bug"
    )
    send(client, job, [SYSTEM, ASKED])
    assert upstream.requests[-1].turns[0].startswith("You work for Acme.\n\n")


def test_a_base_model_gets_them_as_text_and_examples_make_room(client, run_job, upstream):
    job = run_job(llm={"api": "completions", "context_tokens": 400})
    upstream.behaviour = lambda request: "bug"

    def rows(words):
        system = {"role": "system", "content": "abc " * words}
        reply = send(client, job, [system, *EARLIER, ASKED], seed=1)
        text = upstream.requests[-1].body["prompt"]
        assert system["content"] in text
        assert "Assistant: Hi there" in text
        assert reply.headers["x-casebook-unused"] == "seed"
        return reply.headers["x-casebook-rows"].split(",")

    whole, fewer = rows(1), rows(260)
    assert (len(whole), fewer) == (5, whole[-len(fewer) :])
    assert len(fewer) < 5
    with pytest.raises(openai.BadRequestError, match="context_tokens"):
        rows(400)
    with pytest.raises(openai.UnprocessableEntityError, match="text parts"):
        send(client, job, [IMAGE, ASKED])


def test_an_image_in_a_system_message_is_refused(client, job):
    with pytest.raises(openai.UnprocessableEntityError) as caught:
        send(client, job, [IMAGE | {"role": "system"}, ASKED])
    assert caught.value.param == "messages.0.content"
