"""What is known of each way to answer with a job: a prompt, the cascade or the classifier."""

from dataclasses import dataclass

from app.evaluation.advice import held_out_score
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.job import Job, OptimizeSpec
from casebook.schemas.recipe import RankedRecipe
from casebook.schemas.result import Result


@dataclass(frozen=True)
class Score:
    value: float
    rows: str
    """Completes "It scored 90% on …"."""

    def __str__(self) -> str:
        return f"{self.value:.0%} on {self.rows}"


@dataclass(frozen=True)
class Way:
    id: str
    """As a request's `recipe`."""
    name: str
    description: str
    prompt: RankedRecipe | None
    """What it asks the model with, if it ever asks."""
    score: Score | None
    """None unless this job measured it."""
    call_share: float
    prompt_tokens: float | None = None
    """The mean length of the prompts that it sends."""
    cost_per_1000: float | None = None
    """As measured on the held-out rows."""


def way_of(job: Job, result: Result, recipe_id: str) -> Way:
    if recipe_id == CLASSIFIER:
        return _classifier(result)
    if recipe_id == CASCADE:
        return _cascade(job, result)
    return _prompt(job, result, result.recipe_by_id(recipe_id))


def _classifier(result: Result) -> Way:
    measured = result.holdout and result.holdout.classifier
    description = "A classifier that was fitted on your rows answers every input, with no call."
    score = _held_out(result, measured.score) if measured else None
    return Way(CLASSIFIER, "the classifier alone", description, None, score, 0, 0, 0)


def _cascade(job: Job, result: Result) -> Way:
    fitted, prompt = result.required_cascade(), result.recipe_by_id(CASCADE)
    description = (
        "A classifier that was fitted on your rows answers the inputs that it is sure of. For the "
        f"others the model is shown {prompt.description}, and the two opinions are joined."
    )
    named = CASCADE, "the cascade", description, prompt
    if measured := result.holdout and result.holdout.cascade:
        tokens = measured.prompt_tokens or prompt.prompt_tokens
        score = _held_out(result, measured.score)
        return Way(*named, score, measured.call_share, tokens, measured.cost_per_1000)
    expected = Score(fitted.score, "the rows that it was fitted on") if _chose(job) else None
    return Way(*named, expected, fitted.call_share, prompt.prompt_tokens)


def _prompt(job: Job, result: Result, recipe: RankedRecipe) -> Way:
    is_chosen, holdout = recipe.id == result.recipe.id, result.holdout
    name = "the chosen prompt" if is_chosen else f"the recipe {recipe.id}"
    named = recipe.id, name, f"Each input is shown {recipe.description}.", recipe
    measured = held_out_score(result, recipe.id)
    if not (holdout and measured):
        return Way(
            *named, _chosen_on(result, recipe) if _chose(job) else None, 1, recipe.prompt_tokens
        )
    score = _held_out(result, measured.value)
    if is_chosen:
        return Way(*named, score, 1, holdout.selected.prompt_tokens, holdout.selected.cost_per_1000)
    return Way(*named, score, 1, recipe.prompt_tokens)


def _chose(job: Job) -> bool:
    """Any other job's result carries the scores of the job that it took its recipes from."""
    return isinstance(job.spec, OptimizeSpec)


def _held_out(result: Result, score: float) -> Score:
    assert result.holdout
    return Score(score, f"{result.holdout.rows:,} held-out rows")


def _chosen_on(result: Result, recipe: RankedRecipe) -> Score | None:
    score, rows = recipe.score, recipe.scored_on
    if score is None and result.subsets and recipe.subsets == [result.subsets[0].rows]:
        score, rows = result.subsets[0].score, result.subsets[0].scored_on
    return None if score is None else Score(score, f"{rows:,} validation rows")
