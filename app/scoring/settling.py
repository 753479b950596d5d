"""Settles how a task's prompts are worded and its replies read, once, when its job is submitted.

The outcome is stored in the task. So rendering needs no reader of replies, and a better reader
changes no stored prompt.
"""

from collections.abc import Iterable

from casebook.prompting.expected import gold, stated_answers
from casebook.reading.labels import label_set
from casebook.reading.numbers import parse_number
from casebook.reading.units import stated
from casebook.schemas.task import Task
from casebook.schemas.values import Row


def with_spellings(task: Task, rows: Iterable[Row]) -> Task:
    """Adds the label for each answer that these rows spell in another way."""
    if not task.labels:
        return task
    answers = {answer for row in rows for answer in stated_answers(task, row)}
    match = label_set(task.labels).match
    found = {
        answer: label for answer in sorted(answers - set(task.labels)) if (label := match(answer))
    }
    return task.model_copy(update={"spellings": found | task.spellings})


def with_units(task: Task, rows: Iterable[Row]) -> Task:
    """Sets `has_units` if a number in these rows has a unit, a currency or words beside it."""
    if task.metric != "number" or task.has_units:
        return task
    numbers = filter(parse_number, (gold(task, row) for row in rows))
    return task.replace(has_units=any(any(stated(number)) for number in numbers))


def with_instruction(task: Task, instruction: str) -> Task:
    """Sets the instruction. The labels are listed after it unless it names them all."""
    labels = task.labels or task.tags
    lists_labels = not (labels and label_set(labels).are_all_in(instruction))
    return task.model_copy(update={"instruction": instruction, "lists_labels": lists_labels})
