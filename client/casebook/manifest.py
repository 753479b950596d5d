"""A bundle's manifest: its task, its prompt and its way to answer. It is a stored format."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from casebook.answering.answerers import Answerer, ByCascade, ByClassifier, ByModel
from casebook.prompting.dialect import Dialect
from casebook.prompting.input_readers import Opening, StoredReader
from casebook.prompting.recipe import Recipe
from casebook.prompting.wordings import StoredWording
from casebook.schemas.cascade import Cascade, Join
from casebook.schemas.llm import LlmSpec
from casebook.schemas.recipe import RecipeSpec
from casebook.schemas.task import Task
from casebook.schemas.values import Value

VERSION = 3
_LARGEST_WEIGHT = 1e6
"""Far above any that is fitted, and far below one that would overflow."""


def _checked(join: Join) -> Join:
    if not len(join.said) == len(join.right) == len(join.counts):
        raise ValueError("`said`, `right` and `counts` differ in length")
    if min(join.counts, default=0) < 0:
        raise ValueError("a count is negative")
    if max(map(abs, join.weights)) > _LARGEST_WEIGHT:
        raise ValueError("a weight is out of range")
    return join


_CheckedJoin = Annotated[Join, AfterValidator(_checked)]


class EmbeddingModel(Value):
    name: str
    revision: str | None = None
    """The hub's commit, or a digest of the model's folder."""
    prompt: str = ""
    """Goes before every text."""
    pooling: str
    max_tokens: int


class StoredByModel(Value):
    """The model answers, asked with the manifest's own recipe."""

    kind: Literal["model"] = "model"
    join: _CheckedJoin | None = None
    """For the answers' confidence. Without it they have none, and need no classifier."""


class StoredByClassifier(Value):
    kind: Literal["classifier"] = "classifier"


class StoredByCascade(Value):
    kind: Literal["cascade"] = "cascade"
    recipe: RecipeSpec
    """The prompt that it asks with."""
    wording: StoredWording | None
    join: _CheckedJoin
    cascade: Cascade


StoredAnswerer = Annotated[
    StoredByModel | StoredByClassifier | StoredByCascade, Field(discriminator="kind")
]


class Manifest(Value):
    format: Literal["casebook-bundle"] = "casebook-bundle"
    version: int = VERSION
    job: str
    task: Task
    recipe: RecipeSpec | None
    """The prompt that `Prompter.messages` gives. The classifier alone has none."""
    wording: StoredWording | None
    """What the recipe's `wording` stands for."""
    answerer: StoredAnswerer = StoredByModel()
    """How `Prompter.answer` answers. The default is that of versions 1 and 2."""
    llm: LlmSpec
    """Only what shapes a request: no address, key or header."""
    dialect: Dialect
    embedding: EmbeddingModel | None
    reader: StoredReader = Opening()

    def to_recipe(self) -> Recipe | None:
        return _recipe(self.recipe, self.wording) if self.recipe else None

    def to_answerer(self) -> Answerer:
        match self.answerer, self.to_recipe():
            case StoredByClassifier(), _:
                return ByClassifier()
            case StoredByCascade() as stored, _:
                asking = _recipe(stored.recipe, stored.wording)
                return ByCascade(asking, stored.join, stored.cascade)
            case StoredByModel(join=join), Recipe() as recipe:
                return ByModel(recipe, join)
        raise ValueError("the model has no prompt to be asked with")

    @property
    def recipes(self) -> list[Recipe]:
        """Every prompt that the bundle can build."""
        return [each for each in (self.to_recipe(), self.to_answerer().recipe) if each]

    @property
    def needs_ranker(self) -> bool:
        has_classifier = self.to_answerer().needs_classifier
        return has_classifier or any(each.picker.needs_ranker for each in self.recipes)

    @model_validator(mode="after")
    def _has_what_its_classifier_needs(self) -> Self:
        if self.to_answerer().needs_classifier and not (self.task.labels and self.embedding):
            raise ValueError("a classifier needs labels and an embedding model")
        return self


def _recipe(spec: RecipeSpec, wording: StoredWording | None) -> Recipe:
    return Recipe.from_spec(spec, [wording] if wording else [])
