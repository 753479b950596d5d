import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.datasets.checks.notices import task_warnings
from app.datasets.inference.answer_lists import list_warnings
from app.datasets.inference.task import infer_task, restates
from casebook.errors import Invalid
from casebook.prompting.expected import gold
from casebook.released.tasks import settled_task
from casebook.schemas.task import Task, TaskSpec

TEXTS = [f"Ticket number {n}" for n in range(12)]
SENTENCES = [f"Where is my order number {n}?" for n in range(12)]
LABELS = ["bug", "billing"] * 6


def infer(columns, **spec):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return infer_task(TaskSpec(**spec), rows)


def answers(values, **spec):
    return infer({"question": [f"Q{n}?" for n in range(len(values))], "answer": values}, **spec)


@pytest.mark.parametrize(
    ("columns", "inputs", "answer"),
    [
        ({"Kunde": TEXTS, "Art": LABELS}, ["Kunde"], "Art"),
        ({"Art": LABELS, "Kunde": TEXTS}, ["Kunde"], "Art"),
        ({"Kunde": SENTENCES, "Art": LABELS, "Remarks": ["checked"] * 12}, ["Kunde"], "Art"),
        ({"summary": TEXTS, "team": LABELS}, ["summary"], "team"),
        ({"english": TEXTS, "french": TEXTS[::-1]}, ["english"], "french"),
        ({"": range(12), "Ticket ID": range(12), "x": TEXTS, "y": LABELS}, ["x"], "y"),
        ({"text": TEXTS, "intent_id": [3, 40] * 6}, ["text"], "intent_id"),
        ({"Text": TEXTS, "LABEL": LABELS, "notes": [""] * 12}, ["Text"], "LABEL"),
        (
            {"label": LABELS, "premise": TEXTS, "hypothesis": TEXTS},
            ["premise", "hypothesis"],
            "label",
        ),
        ({"question": TEXTS, "solution": TEXTS, "answer": range(12)}, ["question"], "answer"),
    ],
)
def test_fields_are_inferred(columns, inputs, answer):
    task = infer(columns)
    assert (task.input_fields, task.answer_field) == (inputs, answer)
    assert task.rationale_field == ("solution" if "solution" in columns else None)


def test_given_names_forgive_case_and_spaces():
    task = infer({"Body ": TEXTS, "TEAM": LABELS}, input_fields=["body"], answer_field=" team")
    assert (task.input_fields, task.answer_field) == (["Body "], "TEAM")


@pytest.mark.parametrize(
    ("values", "metric", "labels"),
    [
        (["bug", "Bug ", "bug", "BILLING", "billing", "billing."], "exact", ["billing", "bug"]),
        (["C", "C++", "C#"] * 2, "exact", ["C", "C#", "C++"]),
        ([1, 0] * 3, "exact", ["0", "1"]),
        ([*range(10, 0, -1)] * 2, "exact", [str(n) for n in range(1, 11)]),
        ([*range(40)] * 5, "number", []),
        (["1 + 1 = 2\n#### 2", "So:\n#### 1"] * 20, "number", []),
        (["6.3%", "$1,200", "yes", "4/19"], "number", []),
        (["007", "012", "099"], "exact", []),
        (["Paris", "Rome", "Oslo"], "exact", []),
        ([{"a": 1}, {"a": 2}] * 3, "json", []),
    ],
)
def test_metric_and_labels_follow_the_answers(values, metric, labels):
    task = answers(values)
    assert (task.metric, task.labels) == (metric, labels)


@pytest.mark.parametrize(
    ("name", "lists", "picks", "metric", "labels"),
    [
        ("options", ["['A)1', 'B)2']"] * 12, ["A", "B"] * 6, "choice", ["A", "B"]),
        ("choices", [["x", "y"]] * 12, [0, 1] * 6, "choice", ["0", "1"]),
        ("choices", [["bug", "billing"]] * 12, LABELS, "choice", []),
        ("context", [[n, 99] for n in range(12)], range(12), "number", []),
    ],
)
def test_options_make_a_choice(name, lists, picks, metric, labels):
    task = infer({"question": TEXTS, name: lists, "answer": picks})
    assert (task.metric, task.labels) == (metric, labels)


def test_the_instruction_lists_all_of_many_labels():
    labels = [f"intent_{n:02}" for n in range(77)]
    assert ", ".join(labels) in answers(labels * 3).instruction
    assert answers(LABELS, labels=[], instruction="{x}").instruction == "{x}"


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(st.permutations(["Bug", "bug", "billing", " Billing", "billing", "other"]))
def test_labels_do_not_depend_on_row_order(values):
    assert answers(values).labels == ["billing", "bug", "other"]


PLAIN = {"text": TEXTS, "label": LABELS}
LOGGED = {"text": TEXTS, "output": ["bug", "bug", "billing"] * 4}


def subjects(form):
    return [form.format(label=label, n=n, word="abcdefghijkl"[n]) for n, label in enumerate(LABELS)]


@pytest.mark.parametrize(
    ("columns", "spec", "inputs", "answer"),
    [
        (PLAIN | {"subject": subjects("Order {n}")}, {}, ["text", "subject"], "label"),
        (PLAIN | {"title": subjects("A bug in billing {word}")}, {}, ["text", "title"], "label"),
        (PLAIN | {"context": subjects("It is {label} {n}")}, {}, ["text", "context"], "label"),
        (PLAIN | {"predicted": LOGGED["output"]}, {}, ["text"], "label"),
        (LOGGED | {"source": ["web", "app"] * 6}, {}, ["text"], "output"),
        ({"input": subjects("1.03.20{n:02}"), "label": LABELS}, {}, ["input"], "label"),
        ({"date": range(12), "label": LABELS}, {"input_fields": ["date"]}, ["date"], "label"),
    ],
)
def test_roles_that_are_clear_or_stated_are_not_asked_about(columns, spec, inputs, answer):
    task = infer(columns, **spec)
    assert (task.input_fields, task.answer_field) == (inputs, answer)


def test_a_stated_answer_that_never_varies_is_warned_of():
    spec, rows = TaskSpec(answer_field="a"), [{"text": text, "a": "accept"} for text in TEXTS]
    warnings = task_warnings(spec, infer_task(spec, rows), rows)
    assert [notice.code for notice in warnings] == ["constant_answer"]


@pytest.mark.parametrize(
    ("columns", "spec", "param", "words"),
    [
        ({"x": TEXTS, "y": LABELS, "z": LABELS}, {}, "answer_field", "'x', 'y', 'z'"),
        (PLAIN | {"label_text": LABELS}, {}, "input_fields", "'text', 'label_text'"),
        (PLAIN | {"title": ["Bugs", "Bills"] * 6}, {}, "input_fields", "'text', 'title'"),
        ({"id": range(12), "text": TEXTS}, {}, "answer_field", "needs an input and an answer"),
        ({"It broke": TEXTS, "bug": LABELS}, {}, "answer_field", "no header"),
        ({"text": TEXTS, "label": [" "] * 12}, {}, "answer_field", "empty in every row"),
        (LOGGED | {"true_category": LABELS}, {}, "answer_field", "'output', 'true_category'"),
        (LOGGED | {"Kategorie": LABELS}, {}, "answer_field", "'output', 'Kategorie'"),
        (LOGGED | {"intent": ["x", "y"] * 6}, {}, "answer_field", "'output', 'intent'"),
        (PLAIN | {"corrected_label": LABELS[::-1]}, {}, "answer_field", "'corrected_label'"),
        (
            {"text": TEXTS, "x": TEXTS, "answer": ["ok"] * 12},
            {},
            "answer_field",
            "same in every row",
        ),
        (PLAIN | {"subject": subjects("[{label}] #{n}")}, {}, "input_fields", "'subject' shows"),
        (PLAIN | {"title": subjects("Re {label}: {word}")}, {}, "input_fields", "'title' shows"),
        (PLAIN | {"subject": subjects("{label:.2}-{n}")}, {}, "input_fields", "'subject' shows"),
        ({"created_at": range(12), "label": LABELS}, {}, "input_fields", "'created_at' holds"),
        ({"Datum": subjects("1.03.20{n:02}"), "label": LABELS}, {}, "input_fields", "dates"),
        (PLAIN, {"answer_field": "team"}, "answer_field", "'text', 'label'"),
        (PLAIN, {"answer_field": "label", "input_fields": ["Label"]}, "input_fields", "away"),
        (PLAIN, {"metric": "number"}, "metric", "'bug'"),
        (PLAIN, {"metric": "json"}, "metric", "'bug'"),
        ({"text": TEXTS, "label": TEXTS}, {"metric": "choice"}, "metric", "options"),
        (PLAIN, {"labels": ["yes", "no"]}, "labels", "'bug', 'billing'"),
        (PLAIN, {"extract": "("}, "extract", "task.extract"),
    ],
)
def test_a_refusal_names_the_setting_and_the_choices(columns, spec, param, words):
    with pytest.raises(Invalid) as caught:
        infer(columns, **spec)
    assert caught.value.param == f"task.{param}"
    assert words in caught.value.message


@pytest.mark.parametrize(
    ("units", "metric"), [(["March", "April"], "exact"), (["kg"], "number"), (["", "%"], "number")]
)
def test_numbers_with_differing_units_are_compared_as_text(units, metric):
    assert answers([f"{n} {units[n % len(units)]}" for n in range(1, 29)]).metric == metric


def test_an_id_that_repeats_is_offered_as_the_answer():
    with pytest.raises(Invalid, match=r"one of: .*category_id"):
        infer({"text": TEXTS, "category_id": [3, 40] * 6, "created": TEXTS[::-1]})


def test_a_first_line_of_data_is_not_taken_for_a_header():
    with pytest.raises(Invalid, match="no header"):
        infer({"What is 3+3?": TEXTS, "6": range(12)})


@pytest.mark.parametrize(
    ("values", "metric", "warning"),
    [
        ([["joy"], ["joy", "fear"], ["fear"]] * 2, "set", ["set_inferred"]),
        (["joy", "fear; joy", "fear"] * 2, "set", ["set_inferred"]),
        ([["Rome", "Roma"], ["Oslo"]], "set", ["set_inferred"]),
        ([["O", "O", "B"], ["B", "O", "O"]], "json", []),
        (["Yes", "Yes, often", "No", "No, never"] * 2, "exact", []),
        (["Paris, France", "Lyon, France"] * 2, "exact", []),
        ([f"find . -name '*.txt' -size +{n}k" for n in range(4)], "exact", []),
        ([f"{n}\\sqrt{{3}}" for n in range(2, 6)], "number", []),
        ([f"Name{n}" for n in range(1000)] + [*range(2000)], "number", []),
    ],
)
def test_lists_code_and_other_scripts(values, metric, warning):
    task = answers(values)
    warnings = list_warnings(TaskSpec(), task, [{"answer": value} for value in values])
    assert (task.metric, [notice.code for notice in warnings]) == (metric, warning)


def test_an_id_that_says_whose_a_row_is_is_passed_over():
    for second in (LABELS, TEXTS[::-1]):
        assert infer({"Kunde": TEXTS, "Art": second, "user_id": [1, 2] * 6}).answer_field == "Art"


def test_a_stored_task_is_restated_by_the_body_that_made_it():
    old = Task(instruction="Go.", input_fields=["Text"], answer_field="a", metric="token_f1")
    assert restates(TaskSpec(instruction="Go.", input_fields=["text"]), old)
    assert restates(TaskSpec(**old.model_dump()), old)
    assert not restates(TaskSpec(metric="exact"), old)


def test_only_a_stored_task_keeps_the_old_spelling_of_a_label():
    new = answers(["5 years", "never"] * 2)
    old = settled_task(new.model_dump() | {"version": 1}, [{"answer": "> 5 years"}])
    assert [gold(task, {"answer": "> 5 years"}) for task in (old, new)] == ["5 years", "> 5 years"]


def turns(n):
    return [{"role": "user", "content": f"Order {n}?"}, {"role": "assistant", "content": "Sent"}]


@pytest.mark.parametrize(
    ("row", "inputs", "answer"),
    [
        (lambda n: {"messages": turns(n), "handled_by": "ab"[n % 2]}, None, "handled_by"),
        (lambda n: {"messages": turns(n), "source": "ab"[n % 2]}, ["messages"], "source"),
        (lambda n: {"text": f"T {n}", "ideal": "x", "label": "ab"[n % 2]}, ["text"], "label"),
        (
            lambda n: {"What did the customer ask?": f"Where is order {n}?", "Reply": f"item {n}"},
            ["What did the customer ask?"],
            "Reply",
        ),
        (
            lambda n: {"input": {"text": f"T {n}"}, "expected_output": {"team": "ab"[n % 2]}},
            ["input"],
            "expected_output",
        ),
    ],
)
def test_a_file_that_only_looks_like_another_tools_keeps_its_answer(row, inputs, answer):
    task = infer_task(TaskSpec(input_fields=inputs), [row(n) for n in range(30)])
    assert task.answer_field == answer
