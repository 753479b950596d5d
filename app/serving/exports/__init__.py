"""A result as a file that needs neither Casebook nor the model afterwards."""

from collections.abc import Callable
from typing import Any

from app.serving.exports.dspy import dspy_state
from app.serving.exports.langchain import langchain_prompt
from app.serving.exports.plain import plain_document
from app.serving.exports.promptfoo import promptfoo_prompt
from app.serving.exports.template import FixedPrompt
from app.serving.prompts import Served
from casebook.errors import Invalid
from casebook.prompting.recipe import Recipe
from casebook.schemas.replies import FixedFormat

Document = dict[str, Any] | list[Any]

WRITERS: dict[FixedFormat, Callable[[FixedPrompt], Document]] = {
    "json": plain_document,
    "dspy": dspy_state,
    "langchain": langchain_prompt,
    "promptfoo": promptfoo_prompt,
}


def export_fixed(served: Served, format: FixedFormat, recipe_id: str | None) -> Document:
    """Writes a recipe that shows every input the same exemplars. Any other is refused."""
    spec, result, recipe = served.job.spec, served.result, served.recipe(recipe_id)
    if not is_fixed(recipe):
        raise _cannot_hold(served, format, recipe)
    if (ranked := result.recipe_by_id(recipe_id)) != result.recipe:
        # The holdout says nothing of another recipe.
        result = result.replace(recipe=ranked, holdout=None)
    exemplars = served.pool(recipe).exemplars(recipe.picker.fixed_rows or ())
    task = recipe.wording.task_for(spec.served_task)
    return WRITERS[format](FixedPrompt(task, exemplars, result, spec.target.output_fields))


def is_fixed(recipe: Recipe) -> bool:
    """Whether the formats that hold one prompt can hold it."""
    return recipe.picker.fixed_rows is not None and not recipe.is_own_prompt


def _cannot_hold(served: Served, format: FixedFormat, recipe: Recipe) -> Invalid:
    fixed = [each.id for each in served.result.recipes if is_fixed(served.recipe(each.id))]
    message = (
        f"The format `{format}` holds one fixed prompt, so it cannot hold the recipe "
        f"{recipe.name}, which shows each input {recipe.describe()}. Export that as `bundle`."
    )
    if fixed:
        message += f" Or give as `recipe` one that it can hold: {', '.join(fixed)}."
    return Invalid("recipe_not_exportable", message, "format")
