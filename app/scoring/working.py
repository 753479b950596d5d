"""Working that a teacher wrote, and its place in a row."""

import re
from collections.abc import Mapping

from casebook.schemas.task import Task
from casebook.schemas.values import Row

_ANSWER_MARK = re.compile(
    r"^[\W_]{0,6}(?:final )?answer[*_ ]{0,3}[:：]|^####(?= ?[-$\d])|(?<=[.!] )Answer:",
    re.IGNORECASE | re.MULTILINE,
)
_CUE = re.compile(r"\A(?:\*\*)?Reasoning:(?:\*\*)?")
_FEWEST_CHARACTERS = 4


def working_in(reply: str, answer: str) -> str:
    """What comes before the reply's answer line. Empty if it says hardly more than the answer."""
    steps = _CUE.sub("", _ANSWER_MARK.split(reply, maxsplit=1)[0]).strip()
    beside_answer = re.sub(r"(?i)the (final )?answer is|[\s*.]", "", steps.replace(answer, ""))
    return steps if len(beside_answer) >= _FEWEST_CHARACTERS else ""


def with_working(task: Task, rows: Mapping[int, Row], working: Mapping[int, str]) -> dict[int, Row]:
    """Adds its working to each row. A row that has none shows only its answer."""
    return {n: row | {str(task.rationale_field): working.get(n, "")} for n, row in rows.items()}
