"""The ways to answer an input. The service, its jobs and `Prompter` all go through these.

An answerer calls no model. It gives a `Prediction`, or else a `Question` to ask the model.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import exp, log

from casebook.answering.joining import joined
from casebook.errors import Invalid
from casebook.prompting.compose import Composed, Composer
from casebook.prompting.recipe import Recipe
from casebook.retrieval.opinion import Opinion
from casebook.schemas.cascade import CASCADE, CLASSIFIER, Cascade, Join
from casebook.schemas.recipe import RecipeSpec
from casebook.schemas.replies import Prediction
from casebook.schemas.result import Result
from casebook.schemas.task import Task
from casebook.schemas.values import Notice

_LOG_CHANCE_OF_NEW_LABEL = log(0.02)
"""An input goes to the model if a label that the cascade was not fitted on is likelier."""


@dataclass(frozen=True)
class Question:
    """A prompt for the model, whose answer is the prediction."""

    asked: Composed
    opinion: Opinion | None
    """The classifier's, where there is one."""
    join: Join

    def answered(self, answer: str | None, reply: str | None) -> Prediction:
        """`answer` is what was read from the model's `reply`."""
        rows = list(self.asked.rows)
        return Prediction(answer=answer, reply=reply, rows=rows, confidence=self._chance(answer))

    def failed(self, error: Notice, reply: str | None = None) -> Prediction:
        """An input that needed the model gets no guess in its place."""
        return Prediction(answer=None, reply=reply, rows=list(self.asked.rows), error=error)

    def _label(self, answer: str | None) -> str | None:
        return answer if answer in self.asked.task.labels else None

    def _chance(self, answer: str | None) -> float | None:
        if self.opinion is None:
            return None
        if (label := self._label(answer)) is None:
            return 0.0
        both = joined(self.join, self.opinion, label)
        return exp(both.log_chances[both.labels.index(label)])


@dataclass(frozen=True)
class JoinedQuestion(Question):
    """A prompt for the model, whose answer is then joined with the classifier's."""

    opinion: Opinion

    def answered(self, answer: str | None, reply: str | None) -> Prediction:
        both, rows = joined(self.join, self.opinion, self._label(answer)), list(self.asked.rows)
        return Prediction(
            answer=both.label, reply=reply, rows=rows, source="both", confidence=both.confidence
        )


class Answerer(ABC):
    recipe: Recipe | None
    """The prompt that it asks with, if it ever asks."""

    @abstractmethod
    def start(self, composer: Composer) -> Prediction | Question:
        """Answers the composer's input, or says what to ask the model."""

    @property
    def needs_classifier(self) -> bool:
        """If so, the pool must have its ranker, and the input its embedding."""
        return True


@dataclass(frozen=True)
class ByModel(Answerer):
    recipe: Recipe
    join: Join | None = None
    """For the answers' confidence. None where they are not labels."""

    def start(self, composer: Composer) -> Question:
        opinion = composer.opinion if self.join else None
        return Question(composer.compose(self.recipe), opinion, self.join or Join())

    @property
    def needs_classifier(self) -> bool:
        return self.join is not None


@dataclass(frozen=True)
class ByClassifier(Answerer):
    recipe: None = None

    def start(self, composer: Composer) -> Prediction:
        return _alone(composer.opinion)


@dataclass(frozen=True)
class ByCascade(Answerer):
    recipe: Recipe
    join: Join
    cascade: Cascade

    def start(self, composer: Composer) -> Prediction | Question:
        if self.needs_no_call(composer.opinion):
            return _alone(composer.opinion)
        return self.question(composer)

    def question(self, composer: Composer) -> JoinedQuestion:
        return JoinedQuestion(composer.compose(self.recipe), composer.opinion, self.join)

    def needs_no_call(self, opinion: Opinion) -> bool:
        may_be_new = any(
            label in self.cascade.new_labels and log_chance > _LOG_CHANCE_OF_NEW_LABEL
            for label, log_chance in zip(opinion.labels, opinion.log_chances, strict=True)
        )
        return opinion.is_familiar and opinion.sureness >= self.cascade.threshold and not may_be_new


def answerer_for(
    result: Result,
    task: Task,
    recipe_of: Callable[[RecipeSpec], Recipe],
    recipe_id: str | None = None,
    *,
    is_own_model: bool = True,
) -> Answerer:
    """The one that `recipe_id` names. By default the cascade, or else the best prompt.

    The cascade was fitted for the job's own model, so another gets it only by name.
    """
    if recipe_id == CLASSIFIER:
        return by_classifier(task)
    if recipe_id == CASCADE or (recipe_id is None and result.cascade and is_own_model):
        return by_cascade(result, recipe_of)
    return by_model(result, task, recipe_of(result.recipe_by_id(recipe_id)), is_own_model)


def recipe_in_force(
    result: Result, requested: str | None, default: str | None, *, is_own_model: bool
) -> str | None:
    """The recipe that a request names, or else the `default`, which is an alias's.

    A cascade was fitted for the job's own model, so by default another gets its prompt alone.
    """
    if requested:
        return requested
    if default == CASCADE and not is_own_model:
        return result.recipe_by_id(CASCADE).id
    return default


def by_classifier(task: Task) -> ByClassifier:
    if not task.labels:
        message = "This job has no classifier, since its answers are not labels."
        raise Invalid("no_classifier", message, "recipe")
    return ByClassifier()


def by_cascade(result: Result, recipe_of: Callable[[RecipeSpec], Recipe]) -> ByCascade:
    cascade = result.required_cascade()
    recipe = recipe_of(result.recipe_by_id(cascade.recipe))
    return ByCascade(recipe, result.joins[cascade.recipe], cascade)


def by_model(result: Result, task: Task, recipe: Recipe, is_own_model: bool = True) -> ByModel:
    fitted = result.joins.get(recipe.name) if is_own_model else None
    return ByModel(recipe, (fitted or Join()) if task.labels else None)


def _alone(opinion: Opinion) -> Prediction:
    return Prediction(
        answer=opinion.label,
        reply=None,
        rows=[],
        source="classifier",
        confidence=opinion.confidence,
    )
