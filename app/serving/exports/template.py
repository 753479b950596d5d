"""What every export starts from: the rendered prompt, with slots where the input goes."""

import keyword
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from app.domain.recipe import Recipe
from app.domain.result import Result
from app.domain.task import Task
from app.prompting.compose import Composed, Query, compose
from app.serving.prompts import subsets_pool

_SLOT = "\0"
"""Goes around a field's name. It is refused in all users' text, so it marks slots alone."""
_RESERVED = {
    *keyword.kwlist,
    *("self", "config", "demos", "lm", "signature", "new_signature", "prediction"),  # DSPy's
    *("completed", "instructions", "fields", "input_fields", "output_fields", "model_config"),
    *("true", "false", "none", "null", "env"),  # promptfoo's
}


@dataclass(frozen=True)
class Slot:
    field: str


def exported(task: Task, result: Result) -> Composed:
    """The served recipe if it is fixed, or else the top subset, on an input of slots."""
    rows = result.recipe.fixed_rows
    recipe = Recipe.fixed(result.subsets[0].rows if rows is None else rows)
    slots = {field: f"{_SLOT}{field}{_SLOT}" for field in task.input_fields}
    return compose(recipe, subsets_pool(task, result), Query(slots))


def parts(content: str) -> list[str | Slot]:
    """A text of the open prompt, as its literal pieces and its slots."""
    pieces = enumerate(content.split(_SLOT))
    return [Slot(piece) if n % 2 else piece for n, piece in pieces if piece or n % 2]


def template(content: str, literal: Callable[[str], str], slots: dict[str, str]) -> str:
    """The same in a template language, given how it escapes text and writes each field's slot."""
    return "".join(
        slots[part.field] if isinstance(part, Slot) else literal(part) for part in parts(content)
    )


def variables(fields: Sequence[str]) -> list[str]:
    """For each field, a distinct name that every target takes: its own, where that will do."""
    names: list[str] = []
    for field in fields:
        name = "_".join(re.findall(r"\w+", unicodedata.normalize("NFKC", field))).lstrip("_")
        if not name.isidentifier():
            name = "_".join(["field", *re.findall(r"\w+", name, re.ASCII)])
        while name in _RESERVED or name in names:
            name += "_"
        names.append(name)
    return names


def omission(result: Result) -> str | None:
    """What an export leaves out of a result that picks its exemplars for each input."""
    if result.recipe.fixed_rows is not None:
        return None
    from_pool = result.generator.endswith("-pool")
    source = "the whole pool" if from_pool else f"its top {result.routed_subsets} subsets"
    return (
        f"This export leaves out routing. The job picks exemplars for each input from {source} "
        f"(generator {result.generator}), but the exported prompt always shows the top subset, "
        "so the job's holdout score does not apply to it. For routed prompts, use the job's "
        "/prompts route."
    )
