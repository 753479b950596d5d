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
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.replies import FixedFormat

Document = dict[str, Any] | list[Any]

_WITHOUT_CLASSIFIER = (
    "This is only the prompt that the cascade asks with, so every input costs a call, and the "
    "cascade's score does not apply. Only a `bundle` can hold its classifier."
)
WRITERS: dict[FixedFormat, Callable[[FixedPrompt], Document]] = {
    "json": plain_document,
    "dspy": dspy_state,
    "langchain": langchain_prompt,
    "promptfoo": promptfoo_prompt,
}


def export_fixed(served: Served, format: FixedFormat, recipe_id: str | None) -> Document:
    """Writes a recipe that shows every input the same exemplars. Any other is refused."""
    if recipe_id == CLASSIFIER:
        message = (
            f"The format `{format}` holds one fixed prompt, and the recipe `classifier` has none: "
            "it answers with no model. Export it as `bundle`."
        )
        raise Invalid("recipe_not_exportable", message, "format")
    spec, result, recipe = (
        served.job.spec,
        served.result.replace(joins={}),
        served.recipe(recipe_id),
    )
    if not is_fixed(recipe):
        raise _cannot_hold(served, format, recipe, is_of_cascade=recipe_id == CASCADE)
    if (ranked := result.recipe_by_id(recipe_id)) != result.recipe:
        # The holdout says nothing of another recipe.
        result = result.replace(recipe=ranked, holdout=None)
    exemplars = served.pool(recipe).exemplars(recipe.picker.fixed_rows or ())
    task = recipe.wording.task_for(spec.served_task)
    omission = _WITHOUT_CLASSIFIER if recipe_id == CASCADE else None
    return WRITERS[format](
        FixedPrompt(task, exemplars, result, spec.target.output_fields, omission)
    )


def is_fixed(recipe: Recipe) -> bool:
    """Whether the formats that hold one prompt can hold it."""
    return recipe.picker.fixed_rows is not None and not recipe.is_own_prompt


def _cannot_hold(
    served: Served, format: FixedFormat, recipe: Recipe, *, is_of_cascade: bool
) -> Invalid:
    fixed = [each.id for each in served.result.recipes if is_fixed(served.recipe(each.id))]
    asks = ", which the cascade asks with and" if is_of_cascade else ","
    message = (
        f"The format `{format}` holds one fixed prompt, so it cannot hold the recipe "
        f"{recipe.name}{asks} which shows each input {recipe.describe()}. Export that as `bundle`."
    )
    if fixed:
        message += f" Or give as `recipe` one that it can hold: {', '.join(fixed)}."
    return Invalid("recipe_not_exportable", message, "format")
