"""The `bundle` export: a prompt and a way to answer, whole, for the client's `Prompter`."""

from app.planning.plan import PoolPlan
from app.pools.loading import load_pool
from app.serving.prompts import Served
from casebook.answering.answerers import Answerer, ByCascade, ByModel
from casebook.bundle import Bundle
from casebook.manifest import (
    Manifest,
    StoredAnswerer,
    StoredByCascade,
    StoredByClassifier,
    StoredByModel,
)
from casebook.prompting.dialect import Dialect
from casebook.prompting.recipe import Recipe
from casebook.prompting.wordings import StoredWording
from casebook.schemas.llm import LlmSpec

_OF_A_REQUEST = {"model", "api", "max_output_tokens", "temperature", "context_tokens", "extra_body"}


def bundle_of(served: Served, recipe_id: str | None) -> Bundle:
    """Holds what `/prompts` and `/predictions` would each use for this recipe."""
    spec, plan = served.job.spec, served.inputs.plan.pool
    answerer = served.answerer(recipe_id)
    recipe = served.recipe(recipe_id) if answerer.recipe else None
    if isinstance(answerer, ByModel) and not answerer.recipe.picker.needs_embeddings:
        # A confidence would take the whole pool and an embedding model.
        answerer = ByModel(answerer.recipe)
    embeds = answerer.needs_classifier or (recipe and recipe.picker.needs_embeddings)
    manifest = Manifest(
        job=served.job.id,
        task=spec.task,
        recipe=recipe.spec() if recipe else None,
        wording=_wording(plan, recipe) if recipe else None,
        answerer=_stored(plan, answerer),
        llm=LlmSpec(**spec.target.model_dump(include=_OF_A_REQUEST)),
        dialect=Dialect(**served.inputs.dialects.get(spec.playing("target_llm"), {})),
        embedding=served.embedder().described() if embeds else None,
        reader=plan.reader,
    )
    if recipe and not answerer.needs_classifier:
        return Bundle(manifest, served.pool(recipe))
    return Bundle(manifest, load_pool(served.db, served.job, plan, with_ranker=True))


def _stored(plan: PoolPlan, answerer: Answerer) -> StoredAnswerer:
    match answerer:
        case ByCascade(recipe, join, cascade):
            wording = _wording(plan, recipe)
            return StoredByCascade(
                recipe=recipe.spec(), wording=wording, join=join, cascade=cascade
            )
        case ByModel(join=join):
            return StoredByModel(join=join)
    return StoredByClassifier()


def _wording(plan: PoolPlan, recipe: Recipe) -> StoredWording | None:
    return next((each for each in plan.wordings if each == recipe.wording), None)
