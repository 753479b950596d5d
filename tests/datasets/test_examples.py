from collections import Counter
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from app.datasets.checks.rows import inspect_rows
from app.datasets.inference.task import infer_task
from app.scoring.metrics import score
from casebook.prompting.render import render
from casebook.reading.answers import extract_answer
from casebook.schemas.requests import JobRequest
from tests.datasets.files import read

EXAMPLES = Path(__file__).parents[2] / "examples"
# Made-up rows, in the shape of each data set.
SHAPES = {
    "tickets": {"text": "It broke", "label": "bug"},
    "gsm8k": {"question": "1 + 1?", "answer": "1 + 1 = <<1+1=2>>2\n#### 2"},
    "aqua-rat": {"question": "1?", "options": "['A)1', 'B)2']", "rationale": "So.", "correct": "A"},
    "tabmwp": {"question": "Most?", "choices": "", "answer": "7", "solution": "7 is more than 2."}
    | {"table_title": "", "table": "Mon | 7\nTue | 2"},
    "finqa": {"question": "share?", "answer": "25%", "text": "we sold .", "table": "1 | 4"}
    | {"program": "ans=( 1 / 4 )"},
    "strategyqa": {"question": "Is ice cold?", "answer": "Yes", "facts": "['Ice is frozen.']"},
}


def job(name):
    return TypeAdapter(JobRequest).validate_json((EXAMPLES / f"{name}.json").read_bytes())


@pytest.mark.parametrize("name", SHAPES)
def test_a_ready_job_scores_its_own_exemplar_as_right(name):
    row = SHAPES[name]
    task = infer_task(job(name).task, [row]).model_copy(update={"format": "chat"})
    shown = render(task, [row], row).messages[-2]["content"]
    assert score(task, extract_answer(task, shown, row), row) == 1


def test_the_tickets_are_clean_and_even():
    rows = read((EXAMPLES / "tickets.csv").read_bytes())
    task = infer_task(job("tickets").task, rows)
    assert Counter(row["label"] for row in rows) == dict.fromkeys(task.labels, 64)
    assert inspect_rows(task, rows, "dataset").warnings == []
