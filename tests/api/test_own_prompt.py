"""`search.current` as the caller's own messages, and `search.instructions`."""

import io
import zipfile

import pytest

from tests.support.service import ok, refusal
from tests.support.tickets import (
    LABEL_OF,
    LABELS,
    ROWS,
    chance,
    job_body,
    repeats,
    short_job,
    shown,
)

OWN = [
    {"role": "system", "content": 'Route tickets. Never answer {{"json": true}}.'},
    {"role": "user", "content": "An example that is in no dataset"},
    {"role": "assistant", "content": "billing"},
    {"role": "user", "content": "Ticket: {{ text }}"},
]
INPUT = {"text": "Why does my invoice say {{text}} and {{label}}?"}


def model(own: float, ours: float):
    def answer(request):
        query = shown(request)[1]
        accuracy = own if request.turns[0] == OWN[0]["content"] else ours
        right = LABEL_OF.get(query.removeprefix("Ticket: "), LABELS[0])
        return right if chance(request.text) < accuracy else LABELS[LABELS.index(right) - 1]

    return answer


def job_with(llm, dataset, calls=200, **search):
    return job_body(llm, dataset=dataset, holdout=20, search=search, budget={"max_calls": calls})


def test_a_worse_own_prompt_is_sent_as_it_is_and_is_a_baseline(api, dataset, llm):
    llm.behaviour = model(own=0.1, ours=0.8)

    job = api.run(job_with(llm, dataset, current={"messages": OWN}))

    holdout = api.result(job["id"])["holdout"]
    assert holdout["baselines"]["current"]["interval"][0] > 0
    assert (
        holdout["baselines"]["current"]["score"] < 0.3 < holdout["baselines"]["zero_shot"]["score"]
    )
    sent = [each.body["messages"] for each in llm.requests if each.turns[0] == OWN[0]["content"]]
    assert len(sent) >= 20 and all(messages[:3] == OWN[:3] for messages in sent)
    assert all(messages[3]["content"].removeprefix("Ticket: ") in LABEL_OF for messages in sent)
    assert repeats(llm) == 0 and job["usage"]["calls"] == len(llm.requests) <= 200

    continued = api.run({"continue_from": job["id"], "budget": {"max_calls": 40}})
    again = api.result(continued["id"])["holdout"]["baselines"]["current"]
    assert again["score"] == holdout["baselines"]["current"]["score"] and repeats(llm) == 0


def test_a_better_own_prompt_wins_the_race_and_is_served_with_its_slots_filled_once(
    api, dataset, llm
):
    llm.behaviour = model(own=0.97, ours=0.3)

    job = api.run(job_with(llm, dataset, current={"messages": OWN}))

    result, path = api.result(job["id"]), f"/v1/jobs/{job['id']}"
    assert result["recipe"]["id"] == "current" and job["advice"]["outcome"] == "level"
    assert result["holdout"]["summary"].startswith("Use your current prompt")
    [prompt] = ok(api.post(f"{path}/prompts", json={"inputs": [INPUT]}))["prompts"]
    assert prompt["messages"] == [*OWN[:3], {"role": "user", "content": f"Ticket: {INPUT['text']}"}]
    assert "your current prompt" in refusal(api.get(f"{path}/export?format=json"), 422)["message"]
    assert "An example that is in no dataset" in api.get(f"{path}/report").text


def test_an_own_prompt_that_needs_more_than_the_inputs_is_a_rival_but_is_never_served(api, llm):
    llm.behaviour = model(own=1, ours=0.2)
    rows = [row | {"tier": "gold"} for row in ROWS[:80]]
    messages = [*OWN[:3], {"role": "user", "content": "{{tier}}"}, OWN[3]]
    body = job_with(llm, rows, 140, current={"messages": messages})

    job = api.run(body | {"task": {"input_fields": ["text"], "answer_field": "label"}})

    assert (job["advice"]["outcome"], job["advice"]["rival"]) == ("behind", "current")
    assert "current" not in {each["id"] for each in api.result(job["id"])["recipes"]}
    assert any(request.turns[3:4] == ["gold"] for request in llm.requests)


@pytest.mark.parametrize(
    ("role", "content", "said"),
    [
        ("user", "{{txet}}", "{{txet}} in `search.current` names no field"),
        ("user", "{{text}} {{Label}}", "would show the model the answer"),
        ("user", "{text}", "has no slot"),
        ("robot", "{{text}}", "`search.current.messages.0.role`"),
    ],
)
def test_a_bad_own_prompt_is_refused_with_its_cause(api, dataset, llm, role, content, said):
    body = job_with(llm, dataset, current={"messages": [{"role": role, "content": content}]})

    assert said in refusal(api.post("/v1/jobs", json=body), 422)["message"]


def test_a_slot_must_be_in_the_holdouts_own_rows_too(api, llm):
    body = job_with(llm, [row | {"tier": "gold"} for row in ROWS[20:]])
    body["task"] = {"input_fields": ["text"], "answer_field": "label"}
    body["search"]["current"] = {"messages": [{"role": "user", "content": "{{tier}} {{text}}"}]}

    error = refusal(api.post("/v1/jobs", json=body | {"holdout": ROWS[:20]}), 422)

    assert "names no field of `holdout`" in error["message"]


@pytest.mark.parametrize("generator", ["auto", "best", "knn-pool", "zero-shot"])
def test_the_best_instruction_wins_and_is_served_and_exported(api, dataset, llm, generator):
    def answer(request):
        right = LABEL_OF[shown(request)[1]]
        accuracy = 0.95 if request.turns[0].startswith("Be careful.") else 0.3
        return right if chance(request.text) < accuracy else LABELS[LABELS.index(right) - 1]

    llm.behaviour = answer

    job = api.run(
        job_with(llm, dataset, generator=generator, instructions=["Be quick.", "Be careful."])
    )

    result, path = api.result(job["id"]), f"/v1/jobs/{job['id']}"
    assert result["recipe"]["wording"] == "instruction-2" and job["advice"]["outcome"] == "ahead"
    assert len({each["id"] for each in result["recipes"]}) == len(result["recipes"])
    [prompt] = ok(api.post(f"{path}/prompts", json={"inputs": [INPUT]}))["prompts"]
    assert prompt["messages"][0]["content"].startswith("Be careful.")
    fixed = "best-instruction-2" if generator == "auto" else result["recipe"]["id"]
    if generator == "knn-pool":
        bundle = zipfile.ZipFile(io.BytesIO(api.get(f"{path}/export").content))
        assert "Be careful." in bundle.read("bundle.json").decode()
    else:
        exported = ok(api.get(f"{path}/export", params={"format": "json", "recipe": fixed}))
        assert exported["prompt"]["messages"][0]["content"].startswith("Be careful.")
        dspy = api.get(f"{path}/export", params={"format": "dspy", "recipe": fixed})
        assert "Be careful." in dspy.text
    assert repeats(llm) == 0


CHATS = [
    {
        "messages": [
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": "How can I help?"},
            {"role": "user", "content": row["text"]},
            {"role": "assistant", "content": row["label"]},
        ]
    }
    for row in ROWS[:60]
]


def test_a_message_that_is_only_a_conversations_slot_becomes_its_turns(api, llm):
    llm.behaviour = lambda request: "billing"
    own = [OWN[0], {"role": "user", "content": "{{messages.input}}"}]

    api.run(short_job(llm, dataset=CHATS[:30], search={"current": {"messages": own}}))

    sent = [each.body["messages"] for each in llm.requests if each.turns[0] == OWN[0]["content"]]
    assert sent and all(each[1:] in [chat["messages"][:3] for chat in CHATS] for each in sent)


@pytest.mark.parametrize(
    "slot", ["messages", "messages.dialogue", "messages.-1.content", "messages.-1", "messages.3"]
)
def test_no_path_into_a_chat_may_show_its_answer(api, llm, slot):
    own = {"messages": [{"role": "user", "content": "{{" + slot + "}}"}]}

    refused = api.post("/v1/jobs", json=job_body(llm, dataset=CHATS, search={"current": own}))

    assert refusal(refused, 422)["code"] == "slot_names_answer"


def test_a_slot_that_copies_the_answer_is_refused(api, llm):
    rows = [row | {"label_text": row["label"].upper()} for row in ROWS]
    own = {"messages": [{"role": "user", "content": "{{text}} {{label_text}}"}]}
    task = {"input_fields": ["text"], "answer_field": "label"}

    refused = api.post(
        "/v1/jobs", json=job_body(llm, dataset=rows, task=task, search={"current": own})
    )

    assert refusal(refused, 422)["code"] == "slot_names_answer"


def test_an_own_prompt_keeps_the_system_turn_that_became_the_instruction(api, llm):
    llm.behaviour = lambda request: "billing"
    rows = [
        {"chat": [OWN[0], *chat["messages"][:3]], "label": chat["messages"][3]["content"]}
        for chat in CHATS[:40]
    ]
    own = {"messages": [{"role": "user", "content": "{{chat}}"}]}
    body = short_job(llm, dataset=rows, holdout=10, search={"current": own})

    api.run(body | {"budget": {"max_calls": 70}})

    sent = [request.body["messages"] for request in llm.requests]
    assert sum(row["chat"] in sent for row in rows) >= 10
