"""Which of a job's recipes to offer to a user who asks how to use it."""

from casebook.schemas.cascade import CASCADE
from casebook.schemas.result import Result


def default_recipe(result: Result) -> str:
    """The id of the recipe that answers when none is named."""
    return CASCADE if result.cascade else result.recipe.id


def advised_recipe(result: Result) -> str | None:
    """The id of the recipe that the advice recommends: the default, unless another beat it.

    None if that is a rival that is none of the job's recipes, such as another job.
    """
    if (holdout := result.holdout) is None:
        return default_recipe(result)
    cascade = holdout.cascade
    if holdout.predictions and holdout.predictions.outcome == "behind":
        return None
    if holdout.advice and holdout.advice.outcome == "behind":
        rival = holdout.baselines[holdout.advice.rival]
        return CASCADE if cascade and cascade.score >= rival.score else rival.recipe
    if cascade and cascade.gain_interval[1] < 0:
        return result.recipe.id
    return default_recipe(result)
