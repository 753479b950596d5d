import numpy as np
import pytest

from app.domain.errors import Invalid
from app.domain.result import Routing
from app.domain.task import Task
from app.prompting.generators import pick
from app.prompting.render import render

ROW = {"text": "{a}", "label": " GOOD", "why": "Because."}


def task(**given):
    base = {"instruction": "good or bad?", "input_fields": ["text"], "answer_field": "label"}
    return Task(**base | given)


def test_both_forms():
    prompt = render(task(labels=["good", "bad"]), [ROW], {"text": "b"})
    assert prompt.text == "good or bad?\n\nInput: {a}\nLabel: good\n\nInput: b\nLabel:"
    assert [turn["content"] for turn in prompt.messages] == ["good or bad?", "{a}", "good", "b"]


def test_every_label_is_told():
    assert "good, bad, so_so" in render(task(labels=["good", "bad", "so_so"]), [ROW], ROW).text


def test_working_comes_first_and_zero_shot_is_told_how_to_end():
    worked = task(rationale_field="why")
    assert render(worked, [ROW], ROW).messages[2]["content"] == "Because.\nAnswer: GOOD"
    assert '"Answer: "' in render(worked, [], ROW).messages[0]["content"]


def test_a_missing_field_is_named():
    with pytest.raises(Invalid, match="no field 'text'"):
        render(task(), [], {})


@pytest.mark.parametrize(
    ("generator", "picked"),
    [
        ("best", (3, 2)),
        ("knn", (0, 1)),
        ("knn-pool", (1, 0)),
        ("mmr", (2, 0)),
        ("mmr-pool", (2, 0)),
    ],
)
def test_generators(generator, picked):
    angles = np.radians([30, 32, -35, 120])
    pool = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    routing = Routing(generator=generator, subsets=2)
    assert pick(routing, [(3, 2), (0, 1)], pool, np.float32([1, 0]), 2) == picked
