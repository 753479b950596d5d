"""The answer that a row expects."""

from casebook.prompting.fields import answer_text
from casebook.prompting.lookup import as_text, field_value
from casebook.prompting.options import literal
from casebook.prompting.tags import join_tags, split_tags
from casebook.prompting.tool_calls import plain_answer
from casebook.schemas.task import Task
from casebook.schemas.values import Row

FINAL_MARK = "####"
"""GSM8K's mark between the working and the answer."""


def holds_working(task: Task, row: Row) -> bool:
    """Whether the answer field is in GSM8K's shape: the working, then `#### 72`."""
    _, mark, final = answer_text(task, row).rpartition(FINAL_MARK)
    is_short = task.metric in ("exact", "number", "choice") and task.reading == "answer"
    return is_short and not task.any_answer and bool(mark and final.strip()) and "\n" not in final


def working(task: Task, row: Row) -> str:
    """The row's worked solution without its answer, or "" if it has none."""
    if task.rationale_field:
        steps = field_value(row, task.rationale_field)
        return "\n".join(map(as_text, steps if isinstance(steps, list) else [steps])).strip()
    steps = answer_text(task, row).rpartition(FINAL_MARK)[0]
    return steps.strip() if holds_working(task, row) else ""


def gold(task: Task, row: Row) -> str:
    """The final answer that the row expects, or the first of those that it accepts."""
    return next(iter(accepted(task, row)), "")


def accepted(task: Task, row: Row) -> list[str]:
    """Every right answer to the row. A label is in the task's spelling."""
    answers = stated_answers(task, row)
    if not answers and "" in task.spellings:
        return [task.spellings[""]]
    return [_spelt(task, row, answer) for answer in answers]


def stated_answers(task: Task, row: Row) -> list[str]:
    """Every right answer to the row, as the row writes it."""
    answer = answer_text(task, row)
    if holds_working(task, row):
        answer = answer.rpartition(FINAL_MARK)[2].strip()
    listed = literal(answer) if task.any_answer else None
    answers = [as_text(item).strip() for item in listed] if isinstance(listed, list) else [answer]
    return [answer for answer in answers if answer]


def _spelt(task: Task, row: Row, answer: str) -> str:
    if task.is_set and answer.startswith("["):
        return join_tags(split_tags(answer))
    if not task.labels:
        return plain_answer(task, row, answer)
    return task.spellings.get(answer, answer)
