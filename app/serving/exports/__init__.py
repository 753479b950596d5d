"""A result as a file that needs neither Casebook nor the model afterwards."""

from collections.abc import Callable
from typing import Any

from app.serving.exports.dspy import dspy_state
from app.serving.exports.langchain import langchain_prompt
from app.serving.exports.plain import plain_document
from app.serving.exports.promptfoo import promptfoo_prompt
from app.serving.exports.template import omission
from casebook.schemas.replies import FixedFormat
from casebook.schemas.result import Result, serving
from casebook.schemas.task import Task

__all__ = ["export", "omission"]

Document = dict[str, Any] | list[Any]

_WRITERS: dict[FixedFormat, Callable[[Task, Result, dict[str, Any]], Document]] = {
    "json": plain_document,
    "dspy": dspy_state,
    "langchain": langchain_prompt,
    "promptfoo": promptfoo_prompt,
}


def export(
    format: FixedFormat,
    task: Task,
    result: Result,
    recipe_id: str | None = None,
    extra_body: dict[str, Any] | None = None,
) -> Document:
    """A fixed recipe's prompt, or else the top subset's. The result must hold a subset.

    `extra_body` is the tools and the schema that go with the prompt.
    """
    if (recipe := result.entrant(recipe_id)) != result.recipe:
        # The holdout says nothing of another recipe.
        result = result.model_copy(update=serving(recipe) | {"holdout": None})
    return _WRITERS[format](task, result, extra_body or {})
