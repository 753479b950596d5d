"""Label Studio's JSON export: a task's `data`, and the `annotations` that people made of it."""

from collections.abc import Sequence

from app.datasets.layouts.paths import paths_in
from app.datasets.values import listed
from casebook.errors import Invalid
from casebook.prompting.lookup import as_text, field_value, has_field, parsed
from casebook.schemas.values import Row

_RESULT = "annotations.0.result"
_VALUE = f"{_RESULT}.0.value"
_WHOLE_ANSWERS = ("choices", "text", "rating", "number")


def is_label_studio(fields: Sequence[str], rows: Sequence[Row]) -> bool:
    if "data" not in fields or "annotations" not in fields or not paths_in("data", rows):
        return False
    unlabelled = all(row.get("annotations") == [] for row in rows)
    return unlabelled or any(has_field(row, _RESULT) for row in rows)


def annotated_answer(rows: Sequence[Row]) -> str:
    """The path to the answer, if each task has one, and everyone who labelled it gave the same."""
    kinds: set[str] = set()
    longest = 0
    for number, row in enumerate(rows):
        if values := _agreed(row, number):
            value = values[0] if isinstance(values[0], dict) else {}
            if len(values) > 1 or len(value) != 1 or not value.keys() <= {*_WHOLE_ANSWERS}:
                raise _unclear(f"Row {number} is annotated with spans, or with several answers")
            kinds.update(value)
            longest = max(longest, *(len(v) if isinstance(v, list) else 0 for v in value.values()))
    if not kinds:
        raise Invalid(
            "no_answers",
            "No task in this Label Studio export has an annotation. Label some, and export again.",
            "task.answer_field",
        )
    if len(kinds) > 1:
        raise _unclear(f"The annotations are of several kinds, {listed(sorted(kinds))}")
    return f"{_VALUE}.{kinds.pop()}{'.0' if longest == 1 else ''}"


def _agreed(row: Row, number: int) -> list[object]:
    """The values of the first annotation's result. A skipped task has none."""
    results = [
        [field_value({"item": item}, "item.value") for item in _items(each.get("result"))]
        for each in _items(row.get("annotations"))
        if isinstance(each, dict)
    ]
    if len({as_text(values) for values in results if values}) > 1:
        raise _unclear(f"Row {number} has annotations that disagree")
    return results[0] if results else []


def _items(value: object) -> list[object]:
    items = parsed(value)
    return items if isinstance(items, list) else []


def _unclear(cause: str) -> Invalid:
    return Invalid(
        "ambiguous_field",
        f"{cause} (rows are counted from 0), so the answer in this Label Studio export is not "
        f"clear. Set task.answer_field to a path such as '{_VALUE}.choices.0', which is the first "
        "choice in the first annotation's first result.",
        "task.answer_field",
    )
