import asyncio
import json
import re
from contextlib import aclosing, closing, contextmanager

import httpx
import pytest

from app.models.language_model import Reply
from app.models.openai import OpenAIModel
from benchmarks import live, live_jobs, live_model, live_report, live_tasks
from benchmarks.live_runs import Key, Run, read_all
from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Prompt
from tests.support.service import running


def label(number):
    return "odd" if number % 2 else "even"


def numbers(text):
    return [int(number) for number in re.findall(r"number (\d+)", text)]


@pytest.fixture
def asked(monkeypatch):
    """The prompts that reach a model which is right only where it is shown examples."""
    texts = []

    class Model:
        def __init__(self, name, precision):
            pass

        async def complete(self, prompt, temperature):
            texts.append(prompt.text)
            *shown, query = numbers(prompt.text) or [0]
            said = "" if prompt.text == "silence" else label(query if shown else query + 1)
            return Reply(said, prompt_tokens=90, completion_tokens=2, cut_off=not said)

    monkeypatch.setattr(live_model, "LocalModel", Model)
    return texts


@pytest.fixture
def bench(tmp_path, monkeypatch, asked):
    """Runs a command on 60 rows and 10 test rows."""
    rows = [{"text": f"number {n}", "label": label(n)} for n in range(80)]
    (tmp_path / "trec.jsonl").write_text("\n".join(map(json.dumps, rows + rows[:5])))
    setup = live_tasks.Setup("Say odd or even.", job_rows=60, test_rows=10)
    monkeypatch.setitem(live_tasks.SETUPS, "trec", setup)

    @contextmanager
    def in_this_process(celery):
        with running(home=tmp_path / "home") as service:
            yield service

    monkeypatch.setattr(live, "service", in_this_process)

    def command(*words):
        live.main([*words, "--data", str(tmp_path), "--sources", str(tmp_path), "--tasks", "trec"])
        return read_all(tmp_path)

    return command


def test_test_rows_are_unseen_and_fewer_are_a_prefix(bench, tmp_path):
    task, short = (live_tasks.load("trec", [tmp_path], rows) for rows in (None, 4))
    assert len({row["text"] for row in task.rows + task.test}) == 70
    assert (short.rows, short.test) == (task.rows, task.test[:4])


def test_the_client_gets_the_models_own_reply_and_the_disk_keeps_it(asked, tmp_path):
    async def ask(llm, text):
        async with aclosing(OpenAIModel(LlmSpec(**llm))) as client:
            return await client.complete(Prompt((), text, "text", ("\n",), 5), 0)

    for precision in ("float32", "float32", "bfloat16"):
        model = live_model.StoredModel("m", precision, tmp_path / "replies")
        with closing(model), live_model.serving(model) as llm:
            assert asyncio.run(ask(llm, "number 2, number 3")) == Reply("odd", 90, 2)
            assert asyncio.run(ask(llm, "silence")).text == ""
    assert len(asked) == 4


def test_the_yardstick_retrieves_five_of_all_the_rows(bench, asked):
    [run] = bench("knn")
    assert run.scores == [1] * 10
    spec = run.details["job"]["spec"]
    assert (type(spec["validation"]), spec["holdout"]) == (str, 0)
    assert [len(numbers(text)) for text in asked[-10:]] == [6] * 10


def test_a_job_keeps_to_its_budget_and_a_rerun_is_free(bench, asked):
    words = ("run", "--calls", "60", "--holdout", "0")
    [run] = bench(*words, "--rows", "4")
    assert (run.key.method, len(run.scores)) == ("auto-60-holdout0", 4)
    assert 0 < run.calls <= 60
    before = len(asked)
    [longer] = bench(*words)
    assert (len(longer.scores), len(asked)) == (10, before + 6)
    assert bench(*words) == [longer]


def test_the_top_and_the_named_recipes_are_scored_by_their_ids():
    def service(request):
        if request.url.path.endswith("/result"):
            recipes = [{"id": name, "generator": name.upper()} for name in "abcd"]
            return httpx.Response(200, json={"recipes": recipes})
        if request.url.path.endswith("/predictions"):
            said = json.loads(request.content).get("recipe", "a")
            return httpx.Response(200, json={"predictions": [{"answer": said, "reply": said}]})
        return httpx.Response(200, json={"id": "1", "status": "succeeded", "usage": {"calls": 1}})

    rows = [{"text": "Which?", "label": "d"}]
    task = live_tasks.LiveTask("t", live_tasks.Setup(""), rows, rows)
    key = Key("m", "float32", "t", "auto", 0)
    with httpx.Client(base_url="http://service", transport=httpx.MockTransport(service)) as api:
        *_, run = live_jobs.run_job(api, {}, task, key, {}, top=1, named=["b", "D"])
    assert run.entrants == {"a": [0], "b": [0], "d": [1]}


@pytest.mark.parametrize("method", live.DSPY_METHODS)
def test_dspy_is_counted_at_the_model_and_never_sees_a_test_row(bench, asked, tmp_path, method):
    [run] = bench("dspy", "--methods", method, "--calls", "60")
    test = {numbers(row["text"])[0] for row in live_tasks.load("trec", [tmp_path]).test}
    assert run.scores == [1] * 10
    assert run.calls == sum(test.isdisjoint(numbers(text)) for text in asked) == len(asked) - 10
    assert [len(numbers(text)) for text in asked[-10:]] == [6] * 10


def test_a_lead_is_paired_on_the_tasks_and_rows_that_both_have():
    ours = {"a": [1, 1, 1, 0], "b": [1, 1]}
    lead = live_report.lead(ours, {"a": [1, 0, 0, 0, 1]})
    assert (lead.mean, lead.margin) == pytest.approx((0.5, 3.182 * 12**-0.5), abs=1e-3)


def test_the_report_compares_with_knn_dspy_and_hindsight(tmp_path):
    def run(method, scores, **more):
        return Run(Key("m", "float32", "a", method, 0), scores, 9, **more)

    runs = [
        run("knn", [0, 0, 0, 0]),
        run("dspy-knn", [0, 0, 0, 1]),
        run("dspy-mipro", [0, 0, 1, 1]),
        run("auto", [0, 1, 1, 1], entrants={"other": [1, 1, 1, 1]}),
    ]
    tables = live_report.tables(runs)
    assert re.findall(r"\| auto \| (\S+) ±", tables) == ["+75.0", "+25.0", "+25.0", "-25.0"]
    live_report.plot(runs, tmp_path / "live.png")
    assert (tmp_path / "live.png").exists()
