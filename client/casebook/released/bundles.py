"""Reads the manifest of a bundle of version 1."""

from collections.abc import Iterable
from typing import Any

from casebook.released.tasks import other_instruction, settled_task
from casebook.schemas.values import Row


def manifest_from_1(stored: dict[str, Any], rows: Iterable[Row]) -> dict[str, Any]:
    """Version 2 settles the task, and has a typed `wording` in place of `words`."""
    task, words = settled_task(stored["task"], rows), stored["words"]
    wording: object = words and {"prompt": words}
    if isinstance(words, str):
        number = int(stored["recipe"]["wording"].removeprefix("instruction-"))
        wording = other_instruction(task, number, words)
    return stored | {"task": task, "wording": wording}
