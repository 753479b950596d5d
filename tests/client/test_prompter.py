import io
import json
import pickle
import random
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from langchain_core.messages import convert_to_openai_messages
from langchain_core.prompts import ChatPromptTemplate, FewShotChatMessagePromptTemplate

from casebook import CasebookError, Prompter
from casebook.langchain import ExampleSelector
from tests.serving.test_exports import sent_by_promptfoo
from tests.support.mock_llm import MockLlm, error
from tests.support.openai_calls import KEY
from tests.support.tickets import ALL_ROWS, ROWS, label_of, learner

RELEASED = Path(__file__).with_name("bundles")
MARKS = "{{ 7 * 7 }} {% if x %} {# {y} file://z"
INPUTS = [{"text": row["text"]} for row in ALL_ROWS[200:208]]
INPUTS += [{"text": text} for text in (MARKS, "  Où est   mon colis ? 📦 ", "late " * 600)]


@pytest.fixture(scope="module")
def model():
    def picky(request):
        if "max_tokens" in request.body:
            return error(400, "Unsupported parameter: 'max_tokens'.", param="max_tokens")
        return learner(request)

    with MockLlm(picky) as llm:
        yield llm


@pytest.fixture(scope="module")
def job(client, model):
    rows = [row | {"email": "private@example.com"} for row in ROWS]
    current = {"messages": [{"role": "user", "content": "Input: {{text}}"}]}
    return client.run(
        rows,
        task={"input_fields": ["text"], "answer_field": "label", "instruction": f"Sort. {MARKS}"},
        llm={"base_url": model.url, "model": "mock", "api_key": KEY, "extra_body": {"seed": 7}},
        search={"instructions": ["Name the team."], "current": current},
        holdout=5,
        budget={"max_calls": 200},
        progress=False,
    )


@pytest.fixture(scope="module")
def bundle(job, tmp_path_factory):
    return job.export(tmp_path_factory.mktemp("bundle") / "a.casebook", recipe="learned-pool-5")


def rewritten(path, target, **changes):
    """With members changed by a function of their bytes, or left out for None."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            if change := changes.get(name.partition(".")[0], lambda content: content):
                new.writestr(name, change(old.read(name)))
    return target


def refused(path, **options):
    with pytest.raises(CasebookError) as raised:
        Prompter.load(path, **options)
    return raised.value


def test_every_recipe_gives_the_prompts_of_the_service(job, tmp_path):
    recipes = job.result.recipes
    generators = {"best", "knn", "knn-pool", "mmr-pool", "hybrid-pool", "learned-pool"}
    assert {each.generator for each in recipes} == generators | {"zero-shot", "current"}
    assert any(each.wording == "instruction-1" for each in recipes)

    for recipe in recipes:
        prompter = Prompter.load(job.export(tmp_path / "a.casebook", recipe=recipe.id))
        assert list(map(prompter.prompt, INPUTS)) == job.prompts(INPUTS, recipe=recipe.id), (
            recipe.id
        )


@pytest.mark.parametrize("kind", ["conversation", "paths", "working"])
def test_other_tasks_give_them_too(client, llm, tmp_path, kind):
    rows, task, model = ROWS[:40], {}, {"base_url": llm.url, "model": "mock", "context_tokens": 190}
    if kind == "conversation":
        turn = {"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Yes?"}
        rows = [
            {"chat": [*turn, {"role": "user", "content": r["text"]}], "label": r["label"]}
            for r in rows
        ]
    elif kind == "paths":
        rows = [
            {"In": {"text": r["text"], "n": n}, "out": {"label": r["label"]}}
            for n, r in enumerate(rows)
        ]
        task = {"input_fields": ["in.text", "in.n"], "answer_field": "out.label", "format": "text"}
        llm.behaviour = lambda request: "billing"
    else:
        task, model = {"rationales": "generate"}, model | {"context_tokens": None}
        llm.behaviour = lambda request: f"It reads like that.\nAnswer: {label_of(request)}"
    job = client.run(
        rows, task=task, llm=model, search={"generator": "hybrid-pool", "shots": 4},
        validation=8, holdout=0, budget={"max_calls": 80}, progress=False,
    )  # fmt: skip

    prompter = Prompter.load(job.export(tmp_path / "a.casebook"))

    served = job.prompts(rows[:10])
    assert list(map(prompter.prompt, rows[:10])) == served
    assert all(each.rows for each in served)
    assert ("It reads like that." in served[0].text) == (kind == "working")


def test_a_request_is_what_the_service_sends(job, model, bundle):
    job.predict(INPUTS[:1], recipe="learned-pool-5")
    sent = model.requests[-1].body
    assert Prompter.load(bundle).request(INPUTS[0]["text"]) == sent
    assert {"max_completion_tokens", "seed"} <= sent.keys()


def test_a_bundle_holds_no_key_address_or_other_column(bundle, model):
    with zipfile.ZipFile(bundle) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert ROWS[0]["text"].encode() in content or ROWS[1]["text"].encode() in content
    assert not any(each.encode() in content for each in (KEY, model.url, "private@"))


def test_only_a_recipe_that_embeds_needs_the_extra(job, bundle, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert Prompter.load(job.export(tmp_path / "a.casebook", recipe="best")).messages("Hello")
    assert "casebook-client[embed]" in refused(bundle).message


def test_another_embedding_model_is_noticed(bundle, tmp_path):
    assert refused(bundle, embedder=lambda text: np.ones(384)).code == "wrong_embedding_model"
    assert refused(bundle, embedder=lambda text: np.ones(7)).code == "wrong_embedding_model"
    assert refused(bundle, embedder=tmp_path).code == "embedding_model"


def test_an_input_without_the_field_is_refused_by_name(bundle):
    with pytest.raises(CasebookError, match="no field 'text'"):
        Prompter.load(bundle).messages({"body": "Hello"})


def test_a_newer_bundle_says_to_upgrade(bundle, tmp_path):
    def newer(manifest):
        return json.dumps({"version": json.loads(manifest)["version"] + 1, "task": "other"})

    found = refused(rewritten(bundle, tmp_path / "b", bundle=newer))
    assert (found.code, "Upgrade casebook-client" in found.message) == ("newer_bundle", True)


def test_a_damaged_bundle_says_so(job, bundle, tmp_path):
    whole, path = bundle.read_bytes(), tmp_path / "b"
    middle = random.Random(0).sample(range(len(whole) // 10, len(whole) * 8 // 10), 5)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in middle]
    for content in [
        b"",
        whole[:-30],
        job.export(path, "json", recipe="best").read_bytes(),
        *flipped,
    ]:
        path.write_bytes(content)
        assert refused(path).code == "damaged_bundle"
    for changes in [
        {"ranker": None},
        {"vectors": lambda content: content[:-4]},
        {"rows": lambda content: content + b'[999999999, {"text": "a"}]'},
        {"rows": lambda content: content.replace(b'"text"', b'"body"')},
        {"bundle": lambda content: content.replace(b'"learned-pool"', b'"other"')},
    ]:
        assert refused(rewritten(bundle, path, **changes)).code == "damaged_bundle"


def test_a_pickle_in_a_bundle_is_not_run(bundle, tmp_path):
    class Marks:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(inside := io.BytesIO(), version=np.array([Marks()], object))
    for content in (inside.getvalue(), pickle.dumps(Marks())):
        path = rewritten(bundle, tmp_path / "b", ranker=lambda _, content=content: content)
        assert refused(path).code == "damaged_bundle"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", sorted(path.stem for path in RELEASED.glob("*.casebook")))
def test_a_released_bundle_gives_the_prompts_that_it_gave(name):
    prompter = Prompter.load(RELEASED / f"{name}.casebook")
    for text, request in json.loads((RELEASED / f"{name}.json").read_text()).items():
        assert prompter.request(text) == request


def test_langchain_shows_the_same_examples(bundle):
    prompter = Prompter.load(bundle)
    pair = ChatPromptTemplate([("human", "{text}"), ("ai", "{label}")])
    examples = FewShotChatMessagePromptTemplate(
        example_selector=ExampleSelector(prompter), example_prompt=pair, input_variables=["text"]
    )
    template = ChatPromptTemplate([examples, ("human", "{text}")])

    for row in (INPUTS[0], {"text": MARKS}):
        made = convert_to_openai_messages(template.invoke(row).to_messages())
        assert made == prompter.messages(row)[1:]
    [first, *_] = ExampleSelector(prompter).select_examples({"input": INPUTS[0]["text"]})
    assert [first["input"], first["output"]] == [
        m["content"] for m in prompter.messages(INPUTS[0])[1:3]
    ]


def test_promptfoo_sends_the_same_messages(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("PROMPTFOO_PYTHON", sys.executable)
    (tmp_path / "prompt.py").write_text(
        "from casebook import Prompter\n"
        "from casebook.promptfoo import prompt_function\n"
        f"prompt = prompt_function(Prompter.load({str(bundle)!r}))\n"
    )
    cases = [{"file": f"{tmp_path}/prompt.py:prompt", "vars": INPUTS[0]}]

    [sent] = sent_by_promptfoo(cases, tmp_path)

    assert sent == Prompter.load(bundle).messages(INPUTS[0])
    assert MARKS in sent[0]["content"]
