import json
import os
import subprocess
from pathlib import Path

import dspy
import pytest
from langchain_core.load import loads

from app.domain.recipe import Entrant, Recipe
from app.domain.result import RankedSubset, Result, race_fields
from app.domain.task import Task
from app.prompting.render import render
from app.serving.exports import export, omission

MARKS = "file://a {x} {{ y }} {% if %} {# z #} #} {{{ $1 \\n 你好 {"
FIELD = "the {note}"
ROWS = [{FIELD: MARKS, "class": [1, {"a": 2}], "label": "a{b}"}]
QUERY = {FIELD: "new {one}", "class": "7"}
VARIABLES = {"the_note": "new {one}", "class_": "7"}
TASK = Task(instruction=MARKS, input_fields=[FIELD, "class"], answer_field="label", labels=["a{b}"])
TASKS = [TASK, TASK.model_copy(update={"format": "text"})]
TOP = RankedSubset(
    rank=1, rows=list(range(len(ROWS))), exemplars=ROWS, score=1, interval=(0, 1), scored_on=5
)
ROUTED = Result(subsets=[TOP], **race_fields([Entrant.entered(Recipe.of("knn-pool", 2))]))


def saved(folder, format, task):
    path = folder / f"{task.format}.json"
    path.write_text(json.dumps(export(format, task, ROUTED)))
    return path


def scored(task):
    return list(render(task, ROWS, QUERY).messages)


@pytest.mark.parametrize("task", TASKS)
def test_json_holds_the_scored_prompt(task):
    prompt = export("json", task, ROUTED)["prompt"]
    last = "".join(p if isinstance(p, str) else QUERY[p["field"]] for p in prompt["last_message"])
    assert [*prompt["messages"], {"role": "user", "content": last}] == scored(task)


@pytest.mark.parametrize("task", TASKS)
def test_langchain_makes_the_scored_prompt(task, tmp_path):
    template = loads(saved(tmp_path, "langchain", task).read_text(), allowed_objects="core")
    roles = {"system": "system", "human": "user", "ai": "assistant"}
    messages = template.invoke(VARIABLES).to_messages()
    assert [{"role": roles[m.type], "content": m.content} for m in messages] == scored(task)


def test_promptfoo_sends_the_scored_prompt(tmp_path):
    cases = [{"file": str(saved(tmp_path, "promptfoo", t)), "vars": VARIABLES} for t in TASKS]
    run = subprocess.run(
        ["node", Path(__file__).parents[1] / "support/node/echo_prompts.js"],
        input=json.dumps(cases),
        env=os.environ | {"PROMPTFOO_CONFIG_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout.splitlines()[-1]) == [scored(task) for task in TASKS]


def test_dspy_shows_the_instruction_and_the_exemplars(tmp_path):
    path = saved(tmp_path, "dspy", TASK)
    program = dspy.Predict(json.loads(path.read_text())["metadata"]["signature"])
    program.load(path)
    prompt = dspy.ChatAdapter().format(program.signature, program.demos, VARIABLES)
    shown, answer, _ = (message.parts[0].text for message in prompt.messages)
    assert MARKS in prompt.system
    assert MARKS in shown
    assert "a{b}" in answer


@pytest.mark.parametrize("format", ["json", "dspy", "langchain", "promptfoo"])
def test_only_a_routed_result_says_what_is_left_out(format):
    fixed = ROUTED.model_copy(update=race_fields([Entrant.entered(Recipe.fixed(TOP.rows))]))
    assert omission(ROUTED) in json.dumps(export(format, TASK, ROUTED))
    assert "leaves out" not in json.dumps(export(format, TASK, fixed))
