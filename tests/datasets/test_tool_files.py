"""Files as other tools write them: read right, or refused for what they are."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.datasets.checks.notices import task_warnings
from app.datasets.checks.rows import inspect_rows
from app.datasets.inference.task import infer_task
from casebook.errors import Invalid
from casebook.prompting.expected import accepted
from casebook.prompting.fields import input_text, row_from_text
from casebook.prompting.lookup import field_value, has_field
from casebook.schemas.task import Task, TaskSpec
from tests.datasets.files import read

CITIES = ["Oslo", "Rome", "Lima", "Bern", "Riga", "Doha", "Baku", "Kyiv"]
PAIRS = [(f"Is {city} far from here?", ["yes", "no"][n % 2]) for n, city in enumerate(CITIES)]
ASKED = PAIRS[0][0]


def turns(*contents, system=None):
    said = [{"role": ["user", "assistant"][n % 2], "content": c} for n, c in enumerate(contents)]
    return [{"role": "system", "content": system}, *said] if system else said


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"type": "function", "function": function}]}


def annotated(text, *values, **data):
    annotations = [{"result": [{"type": "choices", "value": value}]} for value in values]
    return {"id": 1, "data": {"text": text, **data}, "annotations": annotations, "project": 3}


def jsonl(make):
    return "".join(json.dumps(make(*pair)) + "\n" for pair in PAIRS)


def table(make, header=True):
    rows = [make(*pair) for pair in PAIRS]
    writer = csv.writer(file := io.StringIO())
    writer.writerows([rows[0]] if header else [])
    for row in rows:
        writer.writerow(v if isinstance(v, str) else json.dumps(v) for v in row.values())
    return file.getvalue()


def whole(make):
    return json.dumps(make([list(pair) for pair in PAIRS]))


def loaded(content, **spec):
    rows = read(content, "export")
    return infer_task(TaskSpec(**spec), rows), rows


def codes(content, **spec):
    task, rows = loaded(content, **spec)
    return {notice.code: notice.message for notice in task_warnings(TaskSpec(**spec), task, rows)}


PLAIN = {
    "fine-tuning": jsonl(lambda q, a: {"messages": turns(q, a)}),
    "fine-tuning, in parts": jsonl(
        lambda q, a: {"id": q, "messages": turns(*([{"type": "text", "text": t}] for t in (q, a)))}
    ),
    "fine-tuning, in cells": table(lambda q, a: {"messages": turns(q, a)}),
    "a chat on each line": jsonl(turns),
    "a chat on each line, with CR": jsonl(turns).replace("\n", "\r"),
    "a chat beside its prompt": jsonl(lambda q, a: {"prompt": q, "messages": turns(q, a)}),
    "prompt and completion": jsonl(
        lambda q, a: {"prompt": turns(q), "completion": turns(q, a)[1:]}
    ),
    "evals": jsonl(lambda q, a: {"input": turns(q) if a == "no" else q, "ideal": a}),
    "langsmith": jsonl(
        lambda q, a: {"inputs": {"q": q}, "outputs": {"a": a}, "metadata": {"split": ["base"]}}
    ),
    "langsmith chat": jsonl(
        lambda q, a: {"inputs": {"input": turns(q)}, "outputs": {"output": turns(q, a)[1]}}
    ),
    "langfuse": table(lambda q, a: {"status": "ACTIVE", "input": {"q": q}, "expectedOutput": a}),
    "langfuse, in capitals": table(lambda q, a: {"INPUT": {"q": q}, "EXPECTEDOUTPUT": a, "N": q}),
    "langfuse, text": jsonl(
        lambda q, a: {"input": q, "expected_output": {"is": a}, "dataset_name": "far"}
    ),
    "label studio": jsonl(lambda q, a: annotated(q, *[{"choices": [a]}] * 2, source="mail")),
    "label studio, short": jsonl(
        lambda q, a: {"text": q, "id": q, "sentiment": a, "annotator": 1, "lead_time": len(q) / 7}
    ),
    "lists under a header": whole(lambda pairs: [["text", "label"], *pairs]),
    "lists on lines": '["text", "label"]\n' + jsonl(lambda q, a: [q, a]),
    "pandas, split": whole(lambda pairs: {"columns": ["q", "a"], "index": [0], "data": pairs}),
    "a sheet's values": whole(lambda pairs: {"range": "A1", "values": [["text", "label"], *pairs]}),
    "a survey's header": table(lambda q, a: {"What would you like to know?": q, "Is it so?": a}),
}


@pytest.mark.parametrize("name", PLAIN)
def test_the_same_examples_are_found_in_every_export(name):
    task, rows = loaded(PLAIN[name])
    assert [(input_text(task, row), *accepted(task, row)) for row in rows] == PAIRS
    assert (task.labels, task.metric, task.conversation) == (["no", "yes"], "exact", False)
    assert inspect_rows(task, rows, "dataset").warnings == []


@pytest.mark.parametrize(
    "make",
    [
        lambda q, a: {"messages": turns(q, a, system="Be brief.")},
        lambda q, a: {"input": turns(q, system="Be brief."), "ideal": a},
    ],
)
def test_a_shared_system_turn_is_the_instruction(make):
    task, rows = loaded(jsonl(make))
    assert (task.instruction, input_text(task, rows[0])) == ("Be brief.", ASKED)
    assert loaded(jsonl(make), instruction="Mine.")[0].instruction == "Mine."


@pytest.mark.parametrize("write", [jsonl, table])
@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda q, a: {"messages": turns("Hi", "Yes?", q, a, system="S")}, ["Hi", "Yes?", ASKED]),
        (lambda q, a: {"messages": turns("Well?", a, system=q)}, [ASKED, "Well?"]),
        (lambda q, a: {"chat": turns(q, "Maybe"), "note": a}, [ASKED, "Maybe"]),
        (lambda q, a: {"chat": turns(q, "Maybe", system="S"), "label": a}, [ASKED, "Maybe"]),
    ],
)
def test_several_turns_are_a_conversation(write, make, shown):
    task, rows = loaded(write(make))
    lines = input_text(task, rows[0]).splitlines()
    assert task.conversation
    assert [line.partition(": ")[2] for line in lines] == shown
    assert accepted(task, rows[0]) == ["yes"]


def test_turns_are_no_options():
    task, _ = loaded(jsonl(lambda q, a: {"messages": turns("Hi", "So?", q, "AB"[a == "no"])}))
    assert (task.metric, task.labels) == ("exact", ["A", "B"])


def test_records_with_roles_are_no_chat():
    task, _ = loaded(jsonl(lambda q, a: {"jobs": [{"role": "cook", "at": q}], "label": a}))
    assert not task.conversation


def test_a_tool_call_gives_its_arguments():
    content = jsonl(lambda q, a: {"messages": [*turns(q), call(a, far=a)], "tools": []})
    task, rows = loaded(content)
    assert (task.metric, accepted(task, rows[0])) == ("json", ['{"far": "yes"}'])
    assert "'no', 'yes'" in codes(content)["tool_names_not_scored"]
    named, _ = loaded(content, answer_field="messages.-1.tool_calls")
    assert (named.input_fields, named.metric) == (["messages.user"], "json")


def test_a_chat_without_an_answer_to_learn_is_left_out():
    unlearnt = [*turns("A?"), {"role": "assistant", "content": "no", "weight": 0}]
    odd = "".join(json.dumps({"messages": chat}) + "\n" for chat in (turns("B?"), unlearnt))
    task, rows = loaded(odd + PLAIN["fine-tuning"])
    assert inspect_rows(task, rows, "dataset").usable == list(range(2, 10))


def test_an_ideal_list_holds_accepted_answers():
    task, rows = loaded(jsonl(lambda q, a: {"input": turns(q), "ideal": [a, a[0]]}))
    assert (task.metric, accepted(task, rows[0])) == ("exact", ["yes", "y"])


def test_an_export_keeps_its_inputs_working_and_structure():
    task, _ = loaded(
        jsonl(lambda q, a: {"inputs": {"x": q, "y": 1}, "outputs": {"a": a, "reasoning": q}})
    )
    assert (task.input_fields, task.answer_field) == (["inputs.x", "inputs.y"], "outputs.a")
    assert task.rationale_field == "outputs.reasoning"
    task, _ = loaded(jsonl(lambda q, a: {"inputs": {"x": q}, "outputs": {"a": a, "b": 2}}))
    assert (task.answer_field, task.metric) == ("outputs", "json")


@pytest.mark.parametrize("answer", [{"far": "yes"}, [{"text": "Oslo", "label": "CITY"}]])
def test_a_json_answer_outside_an_export_stays_whole(answer):
    task, _ = loaded(jsonl(lambda q, a: {"text": q, "found": answer}))
    assert (task.answer_field, task.metric) == ("found", "json")


def test_several_choices_in_label_studio_are_a_set():
    task, _ = loaded(jsonl(lambda q, a: annotated(q, {"choices": ["far", "big"][: len(a) - 1]})))
    assert (task.metric, task.tags) == ("set", ["big", "far"])


def test_squad_gives_a_row_for_each_question():
    qas = [{"id": q, "question": q, "answers": [{"text": a, "answer_start": 0}]} for q, a in PAIRS]
    paragraphs = [{"context": "x" * 60_000, "qas": qas}, {"context": "y" * 60_000, "qas": qas}]
    task, rows = loaded(json.dumps({"data": [{"title": "T", "paragraphs": paragraphs}]}))
    assert task.input_fields == ["title", "context", "question"]
    assert [(row["question"], *accepted(task, row)) for row in rows] == PAIRS * 2


def test_parquet_labels_get_their_names():
    label = {"_type": "ClassLabel", "names": ["bad", "good"]}
    features = {
        "label": label,
        "tags": {"_type": "List", "feature": label},
        "spans": {"_type": "Sequence", "feature": {"kind": label}},
        "stars": {"_type": "Value", "dtype": "int64"},
    }
    columns = {"label": [1, -1], "tags": [[0, 1], []], "spans": [{"kind": [0]}] * 2}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns | {"stars": [1, 0]}, metadata=metadata), file := io.BytesIO())
    assert read(file.getvalue()) == [
        {"label": "good", "tags": ["bad", "good"], "spans": {"kind": ["bad"]}, "stars": 1},
        {"label": None, "tags": [], "spans": {"kind": ["bad"]}, "stars": 0},
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Remarks", lambda q, a: f"I looked at it twice: {q}"),
        ("Bemerkung", lambda q, a: "ok" if "Oslo" in q else ""),
        ("comment", lambda q, a: "ok" if "Oslo" in q else ""),
        ("channel", lambda q, a: "chat" if q > "Is K" else "mail"),
        ("received", lambda q, a: f"2024-03-{ord(q[3]) - 60}"),
    ],
)
def test_a_side_column_is_passed_over_with_a_warning(name, value):
    content = table(lambda q, a: {"text": q, "label": a, name: value(q, a)})
    assert loaded(content)[0].input_fields == ["text"]
    assert repr(name) in codes(content)["fields_passed_over"]
    assert codes(content, input_fields=["text"]) == {}


REFUSED = {
    "nested in 'story.questions'": jsonl(
        lambda q, a: {"story": {"questions": [{"question": q, "answer": a}]}, "title": "T"}
    ),
    "nested in the lists": jsonl(lambda q, a: {"story": q, "questions": [q], "answers": [a]}),
    "is a list, and no header": whole(lambda pairs: pairs),
    "Line 1 is a list": jsonl(lambda q, a: [q, a]),
    "several lists of rows: 'train', 'val'": whole(lambda pairs: {"train": pairs, "val": pairs}),
    "file holds several splits": json.dumps({name: {"text": ["a"]} for name in ("train", "test")}),
    "row holds several splits": whole(lambda pairs: {"data": {"train": pairs, "dev": pairs}}),
    "'split' holds several splits": table(
        lambda q, a: {"text": q, "label": a, "split": "test" if "Oslo" in q else "train"}
    ),
    "'target_scores' is a table of scores": jsonl(
        lambda q, a: {"input": q, "target_scores": {a: 1, "maybe": 0}}
    ),
    "'labels' is a table of scores": jsonl(
        lambda q, a: {"question": q, "choices": [a, "maybe"], "labels": [1, 0]}
    ),
    "'far', 'near' are a table of scores": table(
        lambda q, a: {"text": q, "far": int(a == "yes"), "near": int(a == "no")}
    ),
    "no header: its first": table(lambda q, a: {1: q, 2: q[3:7], 3: q[4:7], 4: a}, header=False),
    "seems to have no header": table(lambda q, a: {1: q, 2: "0", 3: "0", 4: a}, header=False),
    "reads like a row of data": table(lambda q, a: {1: q, 2: f"Ist {q[3:7]} weit?"}, header=False),
    "'text' is empty": table(lambda q, a: {"id": q, "text": " ", "label": a}),
    "'question' is empty": table(lambda q, a: {"question": "", "label": a, "notes": q}),
    "'label' is empty": table(lambda q, a: {"text": q, "label": "", "notes": a}),
    "could be the input": table(lambda q, a: {"text": q, "label": a, "second": q[::-1]}),
    "'notes', 'patient'": table(lambda q, a: {"notes": q, "label": a, "patient": q[3:7]}),
    "ShareGPT": jsonl(lambda q, a: {"conversations": [{"from": "human", "value": q}]}),
    "ends in an assistant's turn": jsonl(lambda q, a: {"messages": turns(q)}),
    "Row 0 .* text parts": jsonl(lambda q, a: {"messages": turns([{"type": "image_url"}], a)}),
    "`input` must be text, or a list of turns": jsonl(
        lambda q, a: {"input": [*turns(q), {"content": "Hm"}], "ideal": a}
    ),
    "annotations that disagree": jsonl(
        lambda q, a: annotated(q, {"choices": [a]}, {"choices": ["yes"]})
    ),
    "spans": jsonl(lambda q, a: annotated(q, {"start": 3, "end": 7, "labels": ["CITY"]})),
    "has an annotation": jsonl(lambda q, a: annotated(q)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_shape_that_is_no_list_of_examples_is_refused_with_its_cause(cause):
    with pytest.raises(Invalid, match=cause):
        loaded(REFUSED[cause])


@pytest.mark.parametrize(
    ("name", "spec", "cause"),
    [
        ("langsmith", {"input_fields": ["inputs"], "answer_field": "inputs.q"}, "answer away"),
        ("fine-tuning", {"input_fields": ["messages"]}, "answer away"),
        ("fine-tuning", {"input_fields": ["messages.dialogue"]}, "answer away"),
        ("fine-tuning", {"answer_field": "messages.0.content"}, "no field for the input"),
        ("langsmith", {"input_fields": ["inputs", "metadata"], "conversation": True}, "one field"),
        ("langsmith", {"input_fields": ["inputs"], "conversation": True}, "or a list of turns"),
    ],
)
def test_a_task_that_does_not_fit_the_nesting_is_refused(name, spec, cause):
    with pytest.raises(Invalid, match=cause):
        loaded(PLAIN[name], **spec)


@pytest.mark.parametrize(
    ("path", "value"),
    [("a.b", "key"), ("a.c.d", "inner key"), ("a.e.1", 2), ("A.e.-2", 1), ("cell.x.0", None)],
)
def test_a_path_is_followed_and_a_key_with_a_dot_wins(path, value):
    inner = {"b": "path", "c": {"d": "path"}, "c.d": "inner key", "e": [1, 2]}
    row = {"a": inner, "a.b": "key", "cell": '{"x": [null]}'}
    assert (has_field(row, path), field_value(row, path)) == (True, value)
    assert not any(has_field(row, f"{path}.{step}") for step in ("2", "z", "", "answer"))


@pytest.mark.parametrize("text", ["Hi", '{"inputs": {"q": "Hi"}}', '{"inputs.q": "Hi"}'])
def test_one_text_may_be_the_value_or_the_row(text):
    task = Task(instruction="", input_fields=["inputs.q"], answer_field="a")
    assert input_text(task, row_from_text(task, text, "the input")) == "Hi"


@pytest.mark.parametrize("answer", [lambda q, a: a, lambda q, a: f"SELECT '{q}'\n\n-- #### {a}"])
def test_a_remote_scorer_takes_answers_as_a_judge_does(answer):
    content = jsonl(lambda q, a: {"text": q, "label": answer(q, a)})
    (judged, _), (remote, rows) = (loaded(content, metric=m) for m in ("judge", "remote"))
    apart = {"metric", "instruction"}
    assert remote.model_dump(exclude=apart) == judged.model_dump(exclude=apart)
    assert (remote.labels, inspect_rows(remote, rows, "dataset").warnings) == ([], [])


@pytest.mark.parametrize("chat", [turns("a\0", "no"), turns("Hi", "no", "\ud800", "no")])
def test_json_in_a_cell_is_not_unpacked_into_what_cannot_be_stored(chat):
    task, rows = loaded(
        table(lambda q, a: {"messages": chat if "Lima" in q else turns(q, a)}),
    )
    assert inspect_rows(task, rows, "dataset").usable == [0, 1, 3, 4, 5, 6, 7]
