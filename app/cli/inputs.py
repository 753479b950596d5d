"""Prompts for inputs typed on the command line."""

import json
from collections.abc import Sequence
from contextlib import suppress

from app.cli.client import Client, Json, job_path
from app.domain.errors import Invalid


def input_row(task: Json, text: str) -> Json:
    """The text itself, or a JSON object if the task has several input fields."""
    fields = task["input_fields"]
    if len(fields) == 1:
        return {fields[0]: text}
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(text), dict):
            return row
    shape = json.dumps(dict.fromkeys(fields, "…"), ensure_ascii=False)
    raise Invalid("invalid_input", f"This task has several input fields. Give them as {shape}.")


def prompts_for(client: Client, job: Json, rows: Sequence[Json]) -> list[Json]:
    return list(client.post(job_path(job["id"], "/prompts"), {"inputs": rows})["prompts"])
