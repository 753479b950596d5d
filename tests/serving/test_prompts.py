import json

import pytest

from app.models.embeddings import Embedder
from casebook.schemas import limits
from casebook.schemas.prompt import estimate_tokens
from tests.support.mock_llm import error
from tests.support.openai_calls import KEY
from tests.support.service import ok, refusal
from tests.support.tickets import ALL_ROWS, ROWS, job_body, short_job

NEW = [{"text": row["text"]} for row in ALL_ROWS[-8:]]


def prompts(api, job, inputs=NEW, **fields):
    return ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": inputs, **fields}))["prompts"]


@pytest.mark.parametrize(
    ("generator", "format"),
    [
        ("best", "chat"),
        ("knn", "text"),
        ("mmr", "chat"),
        ("knn-pool", "chat"),
        ("mmr-pool", "text"),
    ],
)
def test_what_is_served_is_what_the_holdout_scored(api, dataset, llm, generator, format):
    changes = {"search": {"generator": generator}, "task": {"format": format}}
    # Rows that were split off would join the pool, so these are given.
    changes |= {"validation": ALL_ROWS[120:160], "holdout": (held := ALL_ROWS[160:164])}
    body = job_body(llm, dataset=dataset, budget={"max_calls": 48}, **changes)
    job = api.run(body)["id"]
    scored = [(call["row"], call["subset"]) for call in api.every(f"/v1/jobs/{job}/calls")]
    held_out = {c["row"] for c in api.every(f"/v1/jobs/{job}/calls") if c["split"] == "holdout"}
    sent = [request.body["messages"] for request in llm.requests]

    served = prompts(api, job, [held[row] for row in held_out])

    assert len(served) == 4
    for row, prompt in zip(held_out, served, strict=True):
        assert (row, prompt["rows"]) in scored
        assert prompt["messages"] in sent
        assert prompt["text"].endswith(f"{held[row]['text']}\nLabel:")
    assert len(llm.requests) == len(sent)


def test_a_caller_can_ask_for_any_generator(api, job):
    subsets = [subset["rows"] for subset in api.result(job)["subsets"]]
    stored = {row for subset in subsets for row in subset}
    inputs = [ROWS[row] for row in sorted(stored)]

    def picks(generator):
        return [prompt["rows"] for prompt in prompts(api, job, inputs, generator=generator)]

    assert picks(None) == picks("auto") == picks("best") == [subsets[0]] * len(inputs)
    knn = picks("knn")
    assert all(pick in subsets for pick in knn)
    assert len({*map(tuple, knn)}) > 1
    for generator in ("mmr", "knn-pool", "mmr-pool"):
        picked = picks(generator)
        # Each input is in the pool, so it is its own nearest exemplar, which comes last.
        assert [pick[-1] for pick in picked] == sorted(stored)
        assert {len({*pick}) for pick in picked} == {5}
        assert ({row for pick in picked for row in pick} <= stored) == (generator == "mmr")


def test_best_embeds_nothing(api, job, monkeypatch):
    embedded, embed = [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda *given: embedded.append(1) or embed(*given))
    prompts(api, job)
    assert embedded == []
    prompts(api, job, generator="knn")
    assert embedded == [1]


def test_braces_and_template_marks_stay_as_typed(api, job):
    text = "{text} {{ 7 * 7 }} {% raw %} %s ${x} \\1 <|im_end|>"
    (prompt,) = prompts(api, job, [{" Text": text, "label": "a leak"}])
    assert prompt["messages"][-1] == {"role": "user", "content": text}
    assert text in prompt["text"]
    assert "a leak" not in str(prompt)


def test_exemplars_give_way_to_a_long_input(api, run_job):
    job = run_job(llm={"context_tokens": 400, "max_output_tokens": 20})
    inputs = [{"text": "word " * count} for count in (1, 230, 1000)]

    short, long, too_long = prompts(api, job, inputs)

    assert 0 < len(long["rows"]) < len(short["rows"]) == 5
    assert long["rows"] == short["rows"][-len(long["rows"]) :]
    assert estimate_tokens(long["text"]) + 20 <= 400
    assert too_long["rows"] == []
    found = ok(api.post(f"/v1/jobs/{job}/predictions", json={"inputs": inputs}))["predictions"]
    assert [each["rows"] for each in found] == [short["rows"], long["rows"], []]
    assert [each["error"] and each["error"]["code"] for each in found][1:] == [
        None,
        "context_overflow",
    ]


def test_the_most_inputs_are_served_in_order(api, job):
    inputs = [{"text": str(n)} for n in range(limits.PROMPT_INPUTS)]
    served = prompts(api, job, inputs)
    assert [{"text": prompt["messages"][-1]["content"]} for prompt in served] == inputs


@pytest.mark.parametrize("route", ["prompts", "predictions"])
@pytest.mark.parametrize(
    ("body", "code", "param"),
    [
        ({"inputs": [NEW[0], {"txt": "a"}]}, "missing_field", "inputs.1.text"),
        ({"inputs": [NEW[0], {"text": "a\0"}]}, "invalid_text", "inputs.1"),
        ({"inputs": []}, "invalid_field", "inputs"),
        ({"inputs": ["a"]}, "invalid_field", "inputs.0"),
        ({"inputs": NEW[:1] * (limits.PROMPT_INPUTS + 1)}, "invalid_field", "inputs"),
        ({"inputs": NEW, "generator": "nearest"}, "invalid_field", "generator"),
    ],
)
def test_a_bad_input_is_named_before_any_call(api, job, upstream, route, body, code, param):
    problem = refusal(api.post(f"/v1/jobs/{job}/{route}", json=body), 422)
    assert (problem["code"], problem["param"], upstream.requests) == (code, param, [])


def test_a_job_with_no_result_says_what_to_do(api, dataset, llm):
    llm.behaviour = lambda request: error(401, "Wrong key")
    job = api.run(job_body(llm, dataset=dataset), "paused")["id"]
    chat = {"model": job, "messages": [{"role": "user", "content": "a"}]}

    for response in (
        api.get(f"/v1/jobs/{job}/result"),
        api.get(f"/v1/jobs/{job}/export"),
        api.post(f"/v1/jobs/{job}/prompts", json={"inputs": NEW}),
        api.post(f"/v1/jobs/{job}/predictions", json={"inputs": NEW}),
        api.post("/v1/chat/completions", json=chat),
        api.get(f"/v1/models/{job}"),
        api.put("/v1/aliases/early", json={"job": job}),
    ):
        assert "no result yet. Resume it." in refusal(response, 409)["message"]


def test_a_deleted_job_is_served_no_more(api, run_job):
    job = run_job()
    prompts(api, job)
    ok(api.delete(f"/v1/jobs/{job}"))
    refusal(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": NEW}), 404)


def test_each_format_is_exported_over_http(api, job):
    exemplar = api.result(job)["subsets"][0]["exemplars"][0]["text"]
    for format in ("json", "dspy", "langchain", "promptfoo"):
        exported = api.get(f"/v1/jobs/{job}/export", params={"format": format})
        assert json.dumps(exemplar)[1:-1] in json.dumps(ok(exported))
        assert KEY not in exported.text
    fixed = ok(api.get(f"/v1/jobs/{job}/export?format=json"))["prompt"]["messages"]
    assert fixed == prompts(api, job)[0]["messages"][:-1]
    assert "'promptfoo'" in refusal(api.get(f"/v1/jobs/{job}/export?format=yaml"), 422)["message"]


def test_a_base_models_export_is_the_text_that_it_was_scored_on(api, dataset, llm):
    job_id = api.run(short_job(llm, dataset=dataset, llm={"api": "completions"}))["id"]

    prompt = ok(api.get(f"/v1/jobs/{job_id}/export?format=json&recipe=best"))["prompt"]

    assert prompt["messages"] == []
    assert "\nLabel: " in prompt["last_message"][0]
