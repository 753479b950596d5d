import json
import os
import subprocess
from pathlib import Path

import dspy
import pytest
from langchain_core.load import loads
from langchain_core.messages import convert_to_openai_messages

from app.scoring.settling import with_instruction
from app.serving.exports import WRITERS
from app.serving.exports.template import FixedPrompt
from casebook.prompting.conversation import transcript
from casebook.prompting.recipe import Recipe
from casebook.prompting.render import render
from casebook.schemas.result import RankedSubset, Result
from casebook.schemas.task import Structure, Task, Tool

MARKS = "file://a {x} {{ y }} {% if %} {# z #} #} {{{ $1 \\n 你好 {"
FIELD = "the {note}"
ROWS = [{FIELD: MARKS, "class": [1, {"a": 2}], "label": "a{b}"}]
QUERY = {FIELD: "new {one}", "class": "7"}
VARIABLES = {"the_note": "new {one}", "class_": "7"}
TASK = with_instruction(
    Task(instruction="", input_fields=[FIELD, "class"], answer_field="label", labels=["a{b}"]),
    MARKS,
)
TASKS = [TASK, TASK.model_copy(update={"format": "text"})]
TOP = RankedSubset(
    rank=1, rows=list(range(len(ROWS))), exemplars=ROWS, score=1, interval=(0, 1), scored_on=5
)
BEST = Recipe.fixed(TOP.rows).ranked()
RESULT = Result(subsets=[TOP], recipe=BEST, recipes=[BEST])

CHAT = [{"role": "user", "content": "a {b}\nUser: c"}, {"role": "assistant", "content": "d"}]
CHAT += CHAT[:1]
CALLED = [{"chat": CHAT, "call": {"lc": 1, "note": MARKS}}]
CALLING = Task(
    instruction="File it.",
    input_fields=["chat"],
    answer_field="call",
    metric="json",
    conversation=True,
    structure=Structure(tools=[Tool(name="file", parameters=["lc", "note"])]),
)
SCHEMA = {"description": MARKS, "properties": {"lc": {"$ref": "#/$defs/a"}}}
FIELDS = {"tools": [{"type": "function", "function": {"name": "file", "parameters": SCHEMA}}]}


def export(format, task):
    return WRITERS[format](FixedPrompt(task, ROWS, RESULT, {}))


def with_calls(format, task=CALLING):
    return WRITERS[format](FixedPrompt(task, CALLED, RESULT, FIELDS))


def saved(folder, format, task):
    path = folder / f"{task.format}.json"
    path.write_text(json.dumps(export(format, task)))
    return path


def scored(task):
    return list(render(task, ROWS, QUERY).messages)


@pytest.mark.parametrize("task", TASKS)
def test_json_holds_the_scored_prompt(task):
    prompt = export("json", task)["prompt"]
    last = "".join(p if isinstance(p, str) else QUERY[p["field"]] for p in prompt["last_message"])
    assert [*prompt["messages"], {"role": "user", "content": last}] == scored(task)


@pytest.mark.parametrize("task", TASKS)
def test_langchain_makes_the_scored_prompt(task, tmp_path):
    template = loads(saved(tmp_path, "langchain", task).read_text(), allowed_objects="core")
    roles = {"system": "system", "human": "user", "ai": "assistant"}
    messages = template.invoke(VARIABLES).to_messages()
    assert [{"role": roles[m.type], "content": m.content} for m in messages] == scored(task)


def sent_by_promptfoo(cases, tmp_path):
    run = subprocess.run(
        ["node", Path(__file__).parents[1] / "support/node/echo_prompts.js"],
        input=json.dumps(cases),
        env=os.environ | {"PROMPTFOO_CONFIG_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


def test_promptfoo_sends_the_scored_prompt(tmp_path):
    cases = [{"file": str(saved(tmp_path, "promptfoo", t)), "vars": VARIABLES} for t in TASKS]
    assert sent_by_promptfoo(cases, tmp_path) == [scored(task) for task in TASKS]


def test_promptfoo_shows_calls_and_takes_a_conversation_as_one_turn(tmp_path):
    path, document = tmp_path / "calls.json", with_calls("promptfoo")
    path.write_text(json.dumps(document))
    cases = [{"file": str(path), "vars": {"chat": chat}} for chat in ("Hi", CHAT)]
    prompts = [render(CALLING, CALLED, {"chat": text}) for text in ("Hi", transcript(CHAT))]
    assert sent_by_promptfoo(cases, tmp_path) == [list(each.messages) for each in prompts]
    assert json.loads(document[0]["content"].partition("config: ")[2].partition(" #}")[0]) == FIELDS


def test_langchain_shows_calls_and_holds_the_tools():
    template = loads(json.dumps(with_calls("langchain")), allowed_objects="core")
    made = convert_to_openai_messages(template.invoke({"chat": CHAT}).to_messages())
    expected = render(CALLING, CALLED, {"chat": CHAT}).messages
    assert made == [turn | {"content": turn["content"] or ""} for turn in expected]
    assert template.metadata["extra_body"] == FIELDS


def test_a_text_export_takes_a_transcript():
    task = CALLING.model_copy(update={"format": "text"})
    expected = render(task, CALLED, {"chat": CHAT}).text
    template = loads(json.dumps(with_calls("langchain", task)), allowed_objects="core")
    pieces = with_calls("json", task)["prompt"]["text"]
    assert template.format(chat=transcript(CHAT)) == expected
    assert "".join(p if isinstance(p, str) else transcript(CHAT) for p in pieces) == expected


def test_dspy_shows_the_instruction_and_the_exemplars(tmp_path):
    path = saved(tmp_path, "dspy", TASK)
    program = dspy.Predict(json.loads(path.read_text())["metadata"]["signature"])
    program.load(path)
    prompt = dspy.ChatAdapter().format(program.signature, program.demos, VARIABLES)
    shown, answer, _ = (message.parts[0].text for message in prompt.messages)
    assert MARKS in prompt.system
    assert MARKS in shown
    assert "a{b}" in answer
