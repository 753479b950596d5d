"""How much of a reply to take as its answer, so that the dataset's own answers come out whole."""

from collections.abc import Sequence

from app.datasets.inference.answer_kinds import is_code
from app.datasets.sampling import mostly, sample
from app.scoring.metrics import score
from casebook.prompting.expected import gold
from casebook.prompting.lookup import has_field
from casebook.reading.answers import extract_answer
from casebook.reading.text import canonical, normalise
from casebook.schemas.task import Reading, Task
from casebook.schemas.values import Row

_ODD_SHARE = 0.02
"""So few odd rows are warned of, and do not cost all others the reading of a chatty reply."""


def infer_reading(task: Task, rows: Sequence[Row]) -> Reading:
    """Chooses the most forgiving reading that neither cuts answers short nor confuses them."""
    if task.metric == "remote" and mostly(rows, lambda row: _explains_code(gold(task, row))):
        return "whole"
    if task.metric not in ("exact", "token_f1") or task.labels or task.extract:
        return "answer"
    readings: list[Reading] = ["answer", "paragraph"]
    if task.metric == "token_f1":
        readings.remove("paragraph")
    elif mostly(rows, lambda row: is_code(gold(task, row))) or _differ_by_marks(task, rows):
        readings.remove("answer")
    whole = [row for row in sample(rows) if all(has_field(row, n) for n in task.input_fields)]
    for reading in readings:
        trial = task.model_copy(update={"reading": reading})
        if sum(not reads_back(trial, row, gold(task, row)) for row in whole) <= _ODD_SHARE * len(
            whole
        ):
            return reading
    return "whole"


def reads_back(task: Task, row: Row, reply: str) -> bool:
    return score(task, extract_answer(task, reply, row), row) == 1


def _explains_code(answer: str) -> bool:
    """Whether the text around a fenced block is part of the answer."""
    return "```" in answer and not (answer.startswith("```") and answer.endswith("```"))


def _differ_by_marks(task: Task, rows: Sequence[Row]) -> bool:
    """Whether two answers differ only by what a chat model may add: `x`, `"x"` and `[x]`."""
    answers = {gold(task, row) for row in rows}
    wrapped = {canonical(answer) for answer in answers if not answer[:1].isalnum()}
    if not wrapped:
        return False
    cores = [normalise(answer.strip("()[]<>_") or answer) for answer in wrapped]
    plain = {canonical(answer) for answer in answers if answer[:1].isalnum()}
    return len(set(cores)) < len(cores) or not plain.isdisjoint(cores)
