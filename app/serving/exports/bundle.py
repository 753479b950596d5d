"""The `bundle` export: any recipe, whole, for the client's `Prompter`."""

from app.models.embeddings import Embedder
from app.serving.prompts import Served
from casebook.bundle import Bundle, Manifest
from casebook.prompting.dialect import Dialect
from casebook.schemas.llm import LlmSpec
from casebook.schemas.recipe import Recipe

_OF_A_REQUEST = {"model", "api", "max_output_tokens", "temperature", "context_tokens", "extra_body"}


def bundle_of(served: Served, recipe_id: str | None) -> Bundle:
    spec, entrant = served.job.spec, served.result.entrant(recipe_id)
    recipe = Recipe(**entrant.model_dump(include=set(Recipe.model_fields)))
    is_fixed = recipe.fixed_rows is not None
    manifest = Manifest(
        job=served.job.id,
        task=spec.task,
        recipe=recipe,
        words=spec.search.wordings.get(recipe.wording),
        llm=LlmSpec(**spec.target.model_dump(include=_OF_A_REQUEST)),
        dialect=Dialect(**served.inputs.dialects.get(spec.playing("target_llm"), {})),
        embedding=None
        if is_fixed
        else Embedder(served.inputs.plan.embedding_model, serving=True).described(),
    )
    return Bundle(manifest, served.pool(recipe))
