"""`Prompter.answer` beside `/predictions`, and the parts of a bundle that it needs."""

import io
import json
import sys
import zipfile
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import cycle
from urllib.request import urlopen

import numpy as np
import pytest

from app.serving.exports import export_fixed
from app.serving.prompts import load
from casebook import CasebookError, Prompter
from casebook.schemas.replies import Prediction
from tests.client.test_prompter import RELEASED, refused, rewritten
from tests.support.tickets import ALL_ROWS, ROWS

STRANGE = "Wie backt man Sauerteigbrot?"
TEXTS = [row["text"] for row in ALL_ROWS[200:240]] + [STRANGE]


@pytest.fixture(scope="module")
def job(client, cascade_job):
    return client.job(cascade_job["id"])


@pytest.fixture(scope="module")
def bundle(job, tmp_path_factory):
    return job.export(tmp_path_factory.mktemp("bundle") / "default.casebook")


@pytest.fixture(scope="module")
def prompter(bundle):
    return Prompter.load(bundle)


def asking(llm):
    def ask(messages):
        body = json.dumps({"model": "mock", "messages": messages}).encode()
        with urlopen(f"{llm.url}/chat/completions", body) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    return ask


def never(messages):
    pytest.fail("the model was asked")


def assert_agree(ours, theirs):
    """The two embed with different builds of one model, so a confidence may differ by rounding."""
    assert [each.replace(confidence=None) for each in ours] == [
        each.replace(confidence=None) for each in theirs
    ]
    expected = [each.confidence for each in theirs]
    assert [each.confidence for each in ours] == pytest.approx(expected, abs=1e-3)


def with_manifest(path, target, change):
    def changed(content):
        change(manifest := json.loads(content))
        return json.dumps(manifest)

    return rewritten(path, target, bundle=changed)


def test_the_default_bundle_answers_as_the_service_does(job, prompter, cascade_llm):
    served, before = job.predict(TEXTS), len(cascade_llm.requests)
    ask = asking(cascade_llm)

    ours = [prompter.answer(text, ask) for text in TEXTS]

    assert_agree(ours, served)
    sources = Counter(each.source for each in ours)
    assert sources.keys() == {"classifier", "both"}
    assert len(cascade_llm.requests) - before == served.usage.calls == sources["both"]
    assert list(map(prompter.prompt, TEXTS[:3])) == job.prompts(TEXTS[:3])


@pytest.mark.parametrize(
    ("recipe", "sources"),
    [
        ("cascade", {"classifier", "both"}),
        ("classifier", {"classifier"}),
        ("knn-pool-5", {"model"}),
    ],
)
def test_a_named_recipe_answers_as_it_does_there(job, cascade_llm, tmp_path, recipe, sources):
    prompter, ask = Prompter.load(job.export(tmp_path / "a", recipe=recipe)), asking(cascade_llm)

    ours = [prompter.answer(text, ask) for text in TEXTS[-12:]]

    assert_agree(ours, job.predict(TEXTS[-12:], recipe=recipe))
    assert {each.source for each in ours} == sources
    assert all(0 <= each.confidence <= 1 for each in ours)
    if recipe == "classifier":
        with pytest.raises(CasebookError, match="has no prompt"):
            prompter.messages(STRANGE)
    else:
        assert [prompter.prompt(STRANGE)] == job.prompts([STRANGE], recipe=recipe)


def test_a_fixed_prompt_alone_is_small_and_embeds_nothing(job, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    path = job.export(tmp_path / "a", recipe="zero-shot")

    found = Prompter.load(path).answer(STRANGE, lambda messages: "**Billing**.")

    assert (found.answer, found.source, found.confidence) == ("billing", "model", None)
    assert path.stat().st_size < 2000


def test_a_fixed_prompt_beside_a_cascade_loads_no_model_until_an_answer(bundle, tmp_path):
    def fixed(manifest):
        manifest["recipe"] = {"generator": "best", "shots": 2, "subsets": [[3, 5]]}

    embedded = []
    path = with_manifest(bundle, tmp_path / "a", fixed)
    prompter = Prompter.load(path, embedder=lambda text: embedded.append(text) or np.ones(384))

    assert (prompter.prompt(STRANGE).rows, embedded) == ([3, 5], [])
    for _ in range(2):
        with pytest.raises(CasebookError, match="does not give the embeddings"):
            prompter.answer(STRANGE, never)
    assert Prompter.load(path).answer(STRANGE, lambda messages: "bug").source == "both"


def test_what_goes_wrong_in_ask_reaches_the_caller(prompter):
    def down(messages):
        raise TimeoutError("down")

    with pytest.raises(TimeoutError, match="down"):
        prompter.answer(STRANGE, down)
    with pytest.raises(TypeError, match="not NoneType"):
        prompter.answer(STRANGE, lambda messages: None)


def test_ask_may_change_its_messages():
    prompter = Prompter.load(RELEASED / "1-best.casebook")
    before = json.dumps(prompter.messages(STRANGE))

    prompter.answer(STRANGE, lambda messages: [each.clear() for each in messages] and "bug")

    assert json.dumps(prompter.messages(STRANGE)) == before


@pytest.mark.parametrize(
    ("task", "outputs", "answer"),
    [
        ({"metric": "number"}, ["<think>It is 3.</think>So she has $1,200 left.\0"], "1200"),
        ({"metric": "token_f1", "format": "text"}, ["red cars\n\nInput: more"], "red cars"),
        ({"metric": "number", "samples": 3}, ["7", "8.0", "8"], "8"),
    ],
)
def test_any_task_is_read_and_voted_on_as_in_the_service(
    client, llm, tmp_path, task, outputs, answer
):
    rows = [{"text": row["text"], "label": str(n)} for n, row in enumerate(ROWS[:30])]
    llm.behaviour = lambda request: "1"
    job = client.run(
        rows, task=task, llm={"base_url": llm.url, "model": "mock", "concurrency": 1},
        search={"generator": "knn-pool"}, holdout=0, progress=False,
    )  # fmt: skip
    replies = cycle(outputs)
    llm.behaviour = lambda request: next(replies)

    [served] = job.predict([STRANGE])
    ours = Prompter.load(job.export(tmp_path / "a")).answer(STRANGE, asking(llm))

    assert ours == served
    assert (ours.answer.removesuffix(".0"), ours.confidence) == (answer, None)


@pytest.mark.parametrize("format", ["json", "dspy", "langchain", "promptfoo"])
def test_a_fixed_format_says_why_it_cannot_hold_the_classifier(job, tmp_path, format):
    with pytest.raises(CasebookError, match=r"answers with no model\. Export it as `bundle`"):
        job.export(tmp_path / "a", format, recipe="classifier")


def test_a_fixed_format_takes_the_cascade_for_its_prompt(shared_service, job):
    served = load(shared_service.context.db, "default", job.id)

    def asking_with(recipe):
        cascade = served.result.cascade.replace(recipe=recipe)
        return replace(served, result=served.result.replace(cascade=cascade))

    document = export_fixed(asking_with("zero-shot"), "json", "cascade")

    assert document["prompt"] == export_fixed(served, "json", "zero-shot")["prompt"]
    assert "only the prompt that the cascade asks with" in document["omission"]
    assert served.result.joins and "joins" not in document
    with pytest.raises(CasebookError, match="knn-pool-5, which the cascade asks with"):
        export_fixed(asking_with("knn-pool-5"), "json", "cascade")


def _set(*path, to):
    def change(manifest):
        *inner, last = path
        for name in inner:
            manifest = manifest[name]
        manifest[last] = to

    return change


@pytest.mark.parametrize(
    "change",
    [
        _set("answerer", "kind", to="other"),
        _set("answerer", "join", "version", to=2),
        _set("answerer", "join", "said", to=["bug"] * 1000),
        _set("answerer", "join", to={"said": ["bug"], "right": ["bug"], "counts": [-5]}),
        _set("answerer", "join", "weights", to=[1e308, 1e308, 0]),
        _set("answerer", "cascade", "threshold", to=float("nan")),
        _set("answerer", "recipe", to={"generator": "best", "shots": 1, "subsets": [[9999]]}),
        _set("answerer", "recipe", "wording", to="instruction-9"),
        _set("embedding", to=None),
        _set("task", "labels", to=[]),
        _set("task", "labels", to=["yes", "no"]),
        lambda manifest: manifest.update(recipe=None, answerer={"kind": "model"}),
    ],
)
def test_a_damaged_cascade_is_refused_when_it_is_loaded(bundle, tmp_path, change):
    assert refused(with_manifest(bundle, tmp_path / "a", change)).code == "damaged_bundle"


def test_a_damaged_classifier_is_refused_when_it_is_loaded(bundle, tmp_path):
    def without_classifier(ranker):
        with zipfile.ZipFile(RELEASED / "1-learned-pool-5.casebook") as old:
            return old.read("ranker.npz")

    def with_nan(name, ranker):
        arrays = dict(np.load(io.BytesIO(ranker)))
        np.savez(file := io.BytesIO(), **arrays | {name: arrays[name] * np.nan})
        return file.getvalue()

    nans = [partial(with_nan, name) for name in ("calibration.least_nearness", "inputs.idf")]
    for changes in [
        *({"ranker": change} for change in (None, without_classifier, *nans)),
        {"vectors": lambda content: content[:-4] + np.float32("nan").tobytes()},
    ]:
        assert refused(rewritten(bundle, tmp_path / "a", **changes)).code == "damaged_bundle"


def test_a_released_cascade_gives_the_answers_that_it_gave():
    prompter = Prompter.load(RELEASED / "3-cascade.casebook")
    given = json.loads((RELEASED / "3-cascade.answers.json").read_text())

    ours = [prompter.answer(text, lambda messages: "Billing.") for text in given]

    assert_agree(ours, [Prediction(**each) for each in given.values()])
    assert {each.source for each in ours} == {"classifier", "both"}


def test_a_bundle_of_an_earlier_release_answers_by_its_prompt():
    prompter, asked = Prompter.load(RELEASED / "1-learned-pool-5.casebook"), []

    found = prompter.answer(STRANGE, lambda messages: asked.append(messages) or "Bug.")

    assert (found.answer, found.source, found.confidence) == ("bug", "model", None)
    assert asked == [prompter.messages(STRANGE)]
