"""Checks a backlog's inputs, and tells which of them are equal."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from app.datasets.checks.rows import input_texts
from app.datasets.prose import is_sentence
from app.datasets.values import check_value, listed, quoted
from casebook.answering.answerers import Answerer
from casebook.errors import Invalid, TooLarge
from casebook.prompting.conversation import check_turns
from casebook.prompting.lookup import field_value, has_field
from casebook.prompting.wordings import TASK_INSTRUCTION
from casebook.schemas.task import Task
from casebook.schemas.values import Notice, Row

_DIGEST_BYTES = 16
_EMPTY = Notice(code="empty_input", message="The input is empty, or lacks a field.")
_SAMPLE = 64
_SHOWN = 5


class Inputs:
    """Reads rows as the inputs of one task and answerer."""

    def __init__(self, task: Task, answerer: Answerer, job_id: str = "") -> None:
        """`job_id` goes into each digest, so that no two jobs share one."""
        wording = answerer.recipe.wording if answerer.recipe else TASK_INSTRUCTION
        self._task = task
        self._job_id = job_id
        self._render = wording.renderer(task, [])

    def digest(self, row: Row) -> bytes | Notice:
        """Digests all that a prompt shows of the row, or says why it cannot be answered."""
        task = self._task
        try:
            for name in task.given_fields:
                check_value(field_value(row, name), f"The field {quoted(name)}")
            if not any(map(str.strip, input_texts(task, row))):
                return _EMPTY
            if task.conversation:
                check_turns(field_value(row, task.input_fields[0]), task.input_fields[0])
            prompt = self._render(row)
        except (Invalid, TooLarge) as error:
            return Notice(code=error.code, message=error.message)
        return blake2b(to_json([self._job_id, prompt.messages]), digest_size=_DIGEST_BYTES).digest()


class Survey(NamedTuple):
    distinct: int
    """How many different inputs can be answered."""
    sample: list[Row]
    """A few of the rows that have those, evenly spaced."""
    warnings: list[Notice]


def survey(inputs: Inputs, rows: Sequence[Row]) -> Survey:
    digests, is_usable = bytearray(), np.zeros(len(rows), bool)
    for number, row in enumerate(rows):
        if isinstance(digest := inputs.digest(row), bytes):
            digests += digest
            is_usable[number] = True
    usable, unusable = np.flatnonzero(is_usable), np.flatnonzero(~is_usable)
    distinct = len(np.unique(np.frombuffer(digests, f"V{_DIGEST_BYTES}")))
    sample = [rows[number] for number in usable[:: len(usable) // _SAMPLE + 1].tolist()]
    return Survey(distinct, sample, [_unusable(unusable.tolist())] if len(unusable) else [])


def _unusable(numbers: Sequence[int]) -> Notice:
    shown = ", ".join(map(str, numbers[:_SHOWN])) + (", …" if len(numbers) > _SHOWN else "")
    message = (
        f"{len(numbers):,} of the rows will get an error and no answer, since the input is empty, "
        f"is too long or cannot be read (counted from 0: {shown})."
    )
    return Notice(code="missing_inputs", message=message)


def check_has_inputs(task: Task, rows: Sequence[Row], job_id: str) -> None:
    """Refuses rows of which none has one of the task's input or context fields."""
    for name in task.given_fields:
        if any(has_field(row, name) for row in rows):
            continue
        fields, role, fix = list(rows[0]), "its input", f"Name the column that holds it {name!r}."
        if name in task.context_fields:
            role, fix = "context", "Give a table with that column too. Its cells may be empty."
        elif any(map(is_sentence, fields)):
            fix = f"If that is a row and no header, add a header above it that names {name!r}."
        message = (
            f"The rows in `dataset` have no field {name!r}, which {job_id} needs as {role}. "
            f"The first has {listed(fields)}. {fix}"
        )
        raise Invalid("missing_field", message, "dataset")
