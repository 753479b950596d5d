"""Prompts for inputs typed on the command line."""

from collections.abc import Sequence

from casebook._transport import Json, Transport, job_path
from casebook.prompting.fields import input_values, row_from_text
from casebook.schemas.task import Task


def input_row(spec: Json, text: str) -> Json:
    """Raises if a field is missing, so that `run` can tell before it spends anything."""
    task = Task.model_construct(**spec["task"])
    row = row_from_text(task, text, "the input")
    input_values(task, row)
    return row


def prompts_for(client: Transport, job: Json, rows: Sequence[Json]) -> list[Json]:
    return list(client.post(job_path(job["id"], "/prompts"), {"inputs": rows})["prompts"])
