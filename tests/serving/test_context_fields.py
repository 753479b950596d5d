import json
import zipfile

import openai
import pytest
from langchain_core.load import loads
from langchain_core.messages import convert_to_openai_messages

from app.datasets.checks.groups import Part, find_groups
from app.datasets.checks.notices import task_warnings
from app.datasets.checks.rows import inspect_rows
from app.datasets.inference.task import infer_task
from app.engine.optimize.planning.embedding import plan_embedding
from app.settings import Settings
from casebook import Prompter
from casebook.errors import Invalid
from casebook.prompting.input_readers import OwnText
from casebook.prompting.render import render
from casebook.schemas.task import TaskSpec
from tests.support.service import ok, refusal
from tests.support.tickets import ALL_ROWS, ROWS, job_body

RATES = "Exchange rates are set each morning, and a fee applies to foreign currency. " * 20
WITH_DOCS = [row | {"docs": f"Page {number}. {RATES}"} for number, row in enumerate(ROWS[:30])]
TASK = {"context_fields": ["docs"]}
TEXT = ALL_ROWS[-1]["text"]
GIVEN = {"text": TEXT, "docs": "My export crashed, and I cannot log in."}


@pytest.fixture(scope="module")
def job(run_job):
    return run_job(dataset=WITH_DOCS, validation=10, task=TASK)


def prompt_of(api, job, row, **body):
    return ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": [row], **body}))["prompts"][0]


def test_the_other_fields_are_inferred_as_if_it_were_not_there():
    spec = TaskSpec(context_fields=[" Docs"])
    task = infer_task(spec, WITH_DOCS)
    assert task == infer_task(TaskSpec(), ROWS[:30]).replace(context_fields=["docs"])
    assert task_warnings(spec, task, WITH_DOCS) == []


@pytest.mark.parametrize(
    ("layout", "context", "inputs"),
    [
        (
            lambda r: {"inputs": {"q": r["text"], "docs": r["docs"]}, "outputs": {"a": r["label"]}},
            "inputs.docs",
            ["inputs.q"],
        ),
        (
            lambda r: {
                "docs": r["docs"],
                "messages": [
                    {"role": "user", "content": r["text"]},
                    {"role": "assistant", "content": r["label"]},
                ],
            },
            "docs",
            ["messages.user"],
        ),
        (
            lambda r: {"context": r["docs"], "question": r["text"], "answer": r["label"]},
            "context",
            ["question"],
        ),
    ],
)
def test_no_layout_takes_it_for_an_input(layout, context, inputs):
    task = infer_task(TaskSpec(context_fields=[context]), list(map(layout, WITH_DOCS)))
    assert (task.input_fields, task.context_fields) == (inputs, [context])


@pytest.mark.parametrize(
    ("spec", "code", "cause"),
    [
        ({"context_fields": ["label"]}, "answer_in_context", "seems to be the answer"),
        ({"context_fields": ["label"], "answer_field": "label"}, "answer_in_context", "is the"),
        ({"context_fields": ["loud"]}, "answer_in_context", "in another form"),
        ({"context_fields": ["record"]}, "answer_in_context", "under 'record.team'"),
        (
            {"context_fields": ["record"], "answer_field": "record.team"},
            "answer_in_context",
            "holds",
        ),
        ({"context_fields": ["docs"], "rationale_field": "docs"}, "answer_in_context", "worked"),
        ({"context_fields": ["text"]}, "duplicate_field", "input field 'text'"),
        ({"context_fields": ["docs", "docs"]}, "duplicate_field", "twice"),
        ({"context_fields": ["dogs"]}, "unknown_field", "'dogs'"),
    ],
)
def test_a_bad_context_field_is_refused_with_the_cause(spec, code, cause):
    rows = [
        row | {"loud": row["label"].upper(), "record": {"n": number, "team": row["label"]}}
        for number, row in enumerate(WITH_DOCS)
    ]
    with pytest.raises(Invalid, match=cause) as caught:
        infer_task(TaskSpec(input_fields=["text"], **spec), rows)
    assert (caught.value.code, caught.value.param) == (code, "task.context_fields")


def test_a_document_may_hold_the_answer_among_its_words():
    rows = [row | {"docs": f"Rule {n}: this goes to {row['label']}."} for n, row in enumerate(ROWS)]
    assert infer_task(TaskSpec(**TASK), rows).context_fields == ["docs"]


def test_one_input_may_have_another_answer_in_another_context():
    task, first = infer_task(TaskSpec(**TASK), WITH_DOCS), WITH_DOCS[0]
    other = first | {"label": next(each for each in task.labels if each != first["label"])}

    def warnings(row):
        return [each.code for each in inspect_rows(task, [first, row], "dataset").warnings]

    assert (warnings(other), warnings(other | {"docs": "New"})) == (["conflicting_answers"], [])


def test_an_estimate_counts_it_once(api, upstream):
    def tokens(rows, **task):
        body = job_body(upstream, dataset=rows, validation=10, holdout=3, task=task)
        sample = ok(api.post("/v1/jobs/estimate", json=body))["sample_prompt"]
        return sample["text"].count(RATES)

    assert tokens(WITH_DOCS, **TASK) == 1
    assert tokens(WITH_DOCS, input_fields=["text", "docs"]) == 6


@pytest.mark.parametrize("generator", ["knn-pool", "hybrid-pool"])
def test_it_is_shown_with_the_input_and_never_searched_on(api, job, generator):
    bare = prompt_of(api, job, {"text": TEXT}, generator=generator)
    given = prompt_of(api, job, GIVEN, generator=generator)

    assert given["messages"][:-1] == bare["messages"][:-1]
    assert given["messages"][-1]["content"] == f"docs: {GIVEN['docs']}\n\nInput: {TEXT}"
    assert bare["messages"][-1]["content"] == TEXT
    assert "Exchange rates" not in given["text"]


def test_a_drop_in_request_gives_it_in_either_way(api, client, job, upstream):
    upstream.behaviour = lambda request: "bug"

    def chat(content, **context):
        messages = [{"role": "user", "content": content}]
        create = client.chat.completions.with_raw_response.create
        return create(model=job, messages=messages, extra_body=context).headers

    context = {"context_fields": {"docs": GIVEN["docs"]}}
    assert "x-casebook-unused" not in chat(TEXT, **context)
    assert chat(json.dumps(GIVEN | {"é\r\n": 1}))["x-casebook-unused"] == "%C3%A9%0D%0A"
    client.responses.create(model=job, input=TEXT, extra_body=context)
    for sent in upstream.requests:
        assert sent.body["messages"] == prompt_of(api, job, GIVEN)["messages"]
        assert "context_fields" not in sent.body

    chat(json.dumps(GIVEN), context_fields={})
    assert upstream.requests[-1].turns[-1] == json.dumps(GIVEN)
    with pytest.raises(openai.UnprocessableEntityError, match="'docs'"):
        chat(TEXT, context_fields={"dogs": "x"})


def test_the_bundle_and_the_exports_make_the_same_prompt(api, job, tmp_path):
    def exported(format):
        return api.get(f"/v1/jobs/{job}/export", params={"format": format})

    scored = prompt_of(api, job, GIVEN)["messages"]
    (path := tmp_path / "job.zip").write_bytes(exported("bundle").content)
    template = loads(exported("langchain").text, allowed_objects="core")
    dspy = exported("dspy").json()

    prompter = Prompter.load(path)
    assert (prompter.context_fields, prompter.messages(GIVEN)) == (["docs"], scored)
    assert b"Exchange rates" not in zipfile.ZipFile(path).read("rows.jsonl")
    assert convert_to_openai_messages(template.invoke(GIVEN).to_messages()) == scored
    assert {"field": "docs"} in exported("json").json()["prompt"]["last_message"]
    assert "{{ docs }}" in exported("promptfoo").json()[-1]["content"]
    assert dspy["metadata"]["signature"] == "text, docs -> label"
    assert {tuple(demo) for demo in dspy["demos"]} == {("text", "label")}


def test_an_evaluation_needs_it_and_shows_it(api, job, upstream):
    upstream.behaviour = lambda request: "bug"
    new = ALL_ROWS[-3:]

    problem = refusal(api.post("/v1/jobs", json={"evaluate": job, "holdout": new}), 422)
    api.run({"evaluate": job, "holdout": [row | {"docs": "Fresh"} for row in new]})

    assert "'docs'" in problem["message"]
    asked = {request.turns[-1] for request in upstream.requests}
    assert asked >= {f"docs: Fresh\n\nInput: {row['text']}" for row in new}


def test_a_backlog_needs_it_and_shares_no_call_across_contexts(api, job, upstream):
    upstream.behaviour = lambda request: "bug"

    problem = refusal(api.post("/v1/jobs", json={"predict": job, "dataset": [{"text": TEXT}]}), 422)
    assert "needs as context" in problem["message"]
    api.run({"predict": job, "dataset": [{"text": TEXT, "docs": docs} for docs in "aba"]})

    assert "'docs'" in problem["message"]
    asked = sorted(request.turns[-1] for request in upstream.requests)
    assert asked == [f"docs: {docs}\n\nInput: {TEXT}" for docs in "ab"]


def chat_of(row, system):
    return [{"role": "system", "content": system}, {"role": "user", "content": row["text"]}]


def test_a_conversation_has_it_in_its_last_user_turn():
    rows = [row | {"text": chat_of(row, "Be kind.")} for row in WITH_DOCS]
    task = infer_task(TaskSpec(conversation=True, input_fields=["text"], **TASK), rows)

    prompt = render(task, rows[:2], GIVEN)

    assert prompt.messages[-1] == {"role": "user", "content": f"docs: {GIVEN['docs']}\n\n{TEXT}"}
    assert "Exchange rates" not in prompt.text


def test_a_system_prompt_is_never_searched_on():
    rows = [row | {"text": chat_of(row, f"{RATES} {n % 7}")} for n, row in enumerate(ROWS[:40])]
    task = infer_task(TaskSpec(conversation=True, input_fields=["text"]), rows)

    reader = plan_embedding(task, rows, range(40), Settings())["reader"]
    [groups] = find_groups(task, [Part(rows, range(40))])

    for row in ROWS[:40]:
        served = {"text": chat_of(row, "A prompt that no row has. " * 300)}
        assert reader.passages(task, served) == [(f"User: {row['text']}", 1)]
        assert reader.text(task, served) == f"User: {row['text']}"
    assert len(set(groups.values())) == 40
    assert reader.passages(task, {"text": rows[0]["text"][:1]}) == [("", 1)]
    # Stored jobs keep their reader, and find their vectors by its JSON.
    assert "Exchange rates" in OwnText().text(task, rows[0])
    assert OwnText(shared=[1]).model_dump_json() == '{"kind":"own-text","shared":[1]}'


def test_a_bundle_leaves_out_a_context_that_shares_a_column_with_the_input(api, run_job, tmp_path):
    rows = [{"in": {"q": r["text"], "docs": r["docs"]}, "label": r["label"]} for r in WITH_DOCS]
    task = {"input_fields": ["in.q"], "context_fields": ["in.docs"]}
    job = run_job(dataset=rows, validation=10, task=task, search={"generator": "knn-pool"})
    (path := tmp_path / "job.zip").write_bytes(api.get(f"/v1/jobs/{job}/export").content)

    with zipfile.ZipFile(path) as bundle:
        assert not any(b"Exchange rates" in bundle.read(name) for name in bundle.namelist())
    asked = {"in": {"q": TEXT, "docs": "Page 1"}}
    assert Prompter.load(path).messages(asked) == prompt_of(api, job, asked)["messages"]


@pytest.mark.parametrize(("kind", "param"), [("revise", "dataset"), ("evaluate", "holdout")])
@pytest.mark.parametrize(
    "context",
    [
        lambda row: {"docs": row["label"]},
        lambda row: {"docs": {"about": row["text"], "team": row["label"]}},
    ],
)
def test_new_rows_need_a_context_that_is_not_the_answer(api, job, kind, param, context):
    rows = [row | context(row) for row in ALL_ROWS[200:230]]

    refused = refusal(api.post("/v1/jobs", json={kind: job, param: rows}), 422)

    assert (refused["code"], refused["param"]) == ("answer_in_context", param)


def test_new_rows_may_all_have_one_answer_and_one_context(api, job):
    rows = [row | {"docs": RATES} for row in ALL_ROWS[200:240] if row["label"] == "billing"]

    ok(api.post("/v1/jobs/estimate", json={"evaluate": job, "holdout": rows}))
