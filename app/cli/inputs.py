"""Prompts for inputs typed on the command line."""

from collections.abc import Sequence

from app.cli.client import Client, Json, job_path
from casebook._domain.task import Task
from casebook._prompting.fields import input_values, row_from_text


def input_row(spec: Json, text: str) -> Json:
    """Raises if a field is missing, so that `run` can tell before it spends anything."""
    task = Task.model_construct(**spec["task"])
    row = row_from_text(task, text, "the input")
    input_values(task, row)
    return row


def prompts_for(client: Client, job: Json, rows: Sequence[Json]) -> list[Json]:
    return list(client.post(job_path(job["id"], "/prompts"), {"inputs": rows})["prompts"])
