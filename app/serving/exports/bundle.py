"""The `bundle` export: any recipe, whole, for the client's `Prompter`."""

from app.serving.prompts import Served
from casebook.bundle import Bundle, Manifest
from casebook.prompting.dialect import Dialect
from casebook.schemas.llm import LlmSpec

_OF_A_REQUEST = {"model", "api", "max_output_tokens", "temperature", "context_tokens", "extra_body"}


def bundle_of(served: Served, recipe_id: str | None) -> Bundle:
    spec, plan, recipe = served.job.spec, served.inputs.plan.pool, served.recipe(recipe_id)
    manifest = Manifest(
        job=served.job.id,
        task=spec.task,
        recipe=recipe.spec(),
        wording=next((each for each in plan.wordings if each == recipe.wording), None),
        llm=LlmSpec(**spec.target.model_dump(include=_OF_A_REQUEST)),
        dialect=Dialect(**served.inputs.dialects.get(spec.playing("target_llm"), {})),
        embedding=served.embedder().described() if recipe.picker.needs_embeddings else None,
        reader=plan.reader,
    )
    return Bundle(manifest, served.pool(recipe))
