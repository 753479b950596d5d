"""Inputs typed on the command line."""

from casebook.prompting.fields import input_values, row_from_text
from casebook.schemas.task import Task
from casebook.schemas.values import Row


def input_row(task: Task, text: str) -> Row:
    """Reads an input. Raises if a field is missing, so that `run` can tell before it spends."""
    row = row_from_text(task, text, "the input")
    input_values(task, row)
    return row
