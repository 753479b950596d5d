"""What is wrong with a dataset's rows, found before any call is paid for."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

from app.datasets.answer_kinds import spelling_key
from app.domain.errors import Invalid
from app.domain.task import Task
from app.domain.values import Notice, Row
from app.prompting.answers import gold
from app.prompting.fields import input_text

_SHOWN = 5
_FINDINGS = {
    "missing_answers": "no answer, and so left out",
    "missing_inputs": "no input, and so left out",
    "duplicate_rows": "duplicates of earlier rows, and so left out",
    "conflicting_answers": "the same input with different answers. They are kept: mend them",
}


@dataclass(frozen=True)
class Inspection:
    usable: list[int]
    """The rows that have an input and an answer, without repeats."""
    inputs: list[str]
    """For each row, a key that is equal for equal inputs. Empty for a row with no input."""
    warnings: list[Notice]


def inspect_rows(task: Task, rows: Sequence[Row], name: str) -> Inspection:
    """`name` is what the warnings call these rows, such as "dataset" or "holdout"."""
    inputs = [_input_key(task, row) for row in rows]
    found: dict[str, list[int]] = {code: [] for code in _FINDINGS}
    first: dict[tuple[str, str], int] = {}
    for number, (row, key) in enumerate(zip(rows, inputs, strict=True)):
        answer = spelling_key(gold(task, row))
        if not answer:
            found["missing_answers"].append(number)
        elif not key:
            found["missing_inputs"].append(number)
        elif first.setdefault((key, answer), number) != number:
            found["duplicate_rows"].append(number)
    warnings = [_notice(code, name, numbers) for code, numbers in found.items() if numbers]
    return Inspection(list(first.values()), inputs, warnings)


def _input_key(task: Task, row: Row) -> str:
    try:
        text = spelling_key(input_text(task, row))
    except Invalid:
        return ""
    return blake2b(text.encode(), digest_size=12).hexdigest() if text else ""


def _notice(code: str, name: str, numbers: Sequence[int]) -> Notice:
    shown = ", ".join(map(str, numbers[:_SHOWN]))
    return Notice(code=code, message=f"{len(numbers)} {name} rows: {_FINDINGS[code]} ({shown}).")
