from app.datasets.checks.rows import inspect_rows
from casebook.schemas.task import Task

TASK = Task(instruction="", input_fields=["text"], answer_field="label", labels=["bug", "billing"])


def test_each_kind_of_fault_is_one_warning_with_its_rows():
    pairs = [("a", "bug"), (" A ", "Bug."), ("b", " "), ("", "bug"), ("a", "billing"), ("c", "x")]
    rows = [{"text": text, "label": label} for text, label in pairs] + [{"label": "bug"}]
    found = inspect_rows(TASK, rows, "holdout")
    assert found.usable == [0, 4, 5]
    assert found.inputs[0] == found.inputs[1] == found.inputs[4] != found.inputs[5]
    assert {
        note.code: note.message.split("(")[1].split(", counted")[0] for note in found.warnings
    } == {
        "missing_answers": "row 2",
        "missing_inputs": "rows 3, 6",
        "duplicate_rows": "row 1",
        "conflicting_answers": "rows 0, 4",
        "unlisted_answers": "row 5",
    }


def test_a_warning_counts_all_rows_and_shows_the_first():
    [note] = inspect_rows(TASK, [{"text": "a", "label": "bug"}] * 1001, "dataset").warnings
    assert note.message.startswith("1,000 dataset rows")
    assert "rows 1, 2, 3, 4, 5, …" in note.message


def test_an_input_needs_only_one_of_its_fields_filled():
    task = Task(instruction="", input_fields=["a", "b"], answer_field="c")
    rows = [{"a": "x", "b": "", "c": 0}, {"a": "", "b": "x", "c": 0}, {"a": "", "b": None, "c": 0}]
    assert inspect_rows(task, rows, "dataset").usable == [0, 1]
