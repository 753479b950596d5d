import json
from dataclasses import replace

import pytest

from app.models.language_model import CallFailed
from benchmarks.record import Shape, record
from casebook.errors import Conflict, Invalid
from casebook.schemas.llm import LlmSpec
from casebook.schemas.task import TaskSpec
from tests.support.mock_llm import MockLlm, error

SHAPE = Shape(pool=8, items=6, subsets=3, shots=2)
SPEC = TaskSpec(instruction="Say odd or even.")


def copies_the_last_example(request):
    return f"**{request.turns[-2].upper()}**."


@pytest.fixture
def llm():
    with MockLlm(copies_the_last_example) as llm:
        yield llm


@pytest.fixture
def run(tmp_path, llm):
    dataset = tmp_path / "numbers.csv"
    rows = (f"number {n},{'odd' if n % 2 else 'even'}\n" for n in range(20))
    dataset.write_text("text,label\n" + "".join(rows))

    def run(shape=SHAPE, spec=SPEC):
        endpoint = LlmSpec(base_url=llm.url, model="m", concurrency=2)
        return record(dataset, tmp_path / "table", spec, endpoint, shape, tmp_path / "cache")

    return run


def lines(tmp_path, name):
    return [json.loads(line) for line in (tmp_path / "table" / name).read_text().splitlines()]


def test_a_table_holds_each_subsets_answers_in_the_labels_words(tmp_path, run):
    accuracy = run()
    pool, items = lines(tmp_path, "pool.jsonl"), lines(tmp_path, "items.jsonl")
    assert len({row["text"] for row in pool + items}) == 8 + 6
    for line, share in zip(lines(tmp_path, "answers.jsonl"), accuracy, strict=True):
        copied = pool[line["subset"][-1]]["label"]
        assert line["answers"] == [copied] * 6
        assert share == sum(row["label"] == copied for row in items) / 6
    assert lines(tmp_path, "task.json") == [
        {"instruction": "Say odd or even.", "model": "m", "format": "chat"}
    ]


def test_an_interrupted_recording_goes_on_and_pays_for_no_reply_twice(tmp_path, run, llm):
    answered = []

    def answers_up_to(count):
        def behaviour(request):
            if len(answered) >= count:
                return error(401, "Incorrect API key provided")
            answered.append(request.text)
            return copies_the_last_example(request)

        return behaviour

    llm.behaviour = answers_up_to(8)
    with pytest.raises(CallFailed):
        run()
    assert not (tmp_path / "table" / "task.json").exists()
    with (tmp_path / "table" / "answers.jsonl").open("a") as file:
        file.write('{"subset": [1,')

    llm.behaviour = answers_up_to(100)
    assert len(run()) == len(lines(tmp_path, "answers.jsonl")) == 3
    assert len(answered) == len(set(answered)) == 3 * 6


@pytest.mark.parametrize(
    "change", [{"shape": replace(SHAPE, shots=3)}, {"spec": TaskSpec(instruction="Other.")}]
)
def test_other_settings_cannot_add_to_a_table(run, change):
    run()
    with pytest.raises(Conflict, match="Use a new folder"):
        run(**change)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"shape": Shape()}, "20 usable rows"), ({"spec": TaskSpec(metric="judge")}, "no judge")],
)
def test_what_cannot_be_recorded_is_refused_before_any_call(run, llm, change, cause):
    with pytest.raises(Invalid, match=cause):
        run(**change)
    assert llm.requests == []
