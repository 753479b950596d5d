"""The advice on a prompt, from its gains over its rivals."""

from collections.abc import Collection, Mapping
from math import ceil
from statistics import NormalDist
from typing import NamedTuple, TypeVar

from app.evaluation.intervals import Measured, Z, difference, score_interval
from casebook.schemas.cascade import CASCADE, CLASSIFIER, HeldOutCascade
from casebook.schemas.result import (
    Advice,
    Baseline,
    Classifier,
    ComparedPredictions,
    Comparison,
    HoldoutScores,
    Outcome,
    Result,
)

Name = TypeVar("Name")

TOLERATED_LOSS = 0.05
"""`level` rules out a loss of this much."""
LEAST_SCORED = 0.9
"""On a smaller share of the rows there is no advice: the hard ones may be those missing."""

_PREFERRED: tuple[Baseline, ...] = ("current", "zero_shot", "knn_pool", "random")
"""Of two with one score, the advice names the earlier: the one that is less trouble."""
_WORST_FIRST: tuple[Outcome, ...] = ("behind", "unclear", "level", "ahead")
_POWER = NormalDist().inv_cdf(0.8)
_SMALLEST_GAIN = 0.02


class Standing(NamedTuple):
    """How a recipe did on the holdout, and the rival that decides that."""

    outcome: Outcome
    rival: Baseline | None
    """None for the recipe that the job chose."""
    gain: float


def advise(
    comparisons: Mapping[Baseline, Comparison],
    rivals: Collection[Baseline],
    rows: int,
    *,
    beats_commonest: bool,
) -> Advice:
    """Judges a prompt by its gains over its rivals.

    `rivals` includes any that could not be compared, which leave the advice `unclear`.
    """
    ordered = {name: comparisons[name] for name in _PREFERRED if name in comparisons}
    outcome, rival = _judge(ordered, rows)
    if outcome != "behind" and (len(comparisons) < len(rivals) or not beats_commonest):
        outcome = "unclear"
    against = comparisons[rival]
    return Advice(outcome=outcome, rival=rival, gain=against.gain, interval=against.interval)


def worse_advice(on_prompts: Advice, predictions: ComparedPredictions) -> Advice:
    """An alias serves both a prompt and predictions, so a job is as good as the worse of them."""
    fields = predictions.model_dump(include={"outcome", "gain", "interval"})
    both = on_prompts, Advice(rival=on_prompts.rival, **fields)
    return min(both, key=lambda each: (_WORST_FIRST.index(each.outcome), each.gain))


def rows_needed(advice: Advice, rows: int) -> int | None:
    """The holdout size that would settle the advice 4 times in 5, if the gain is as measured.

    For `level` that is to tell the gain from zero. For `unclear` it is to rule out the tolerated
    loss or to show a loss, whichever takes fewer.
    """
    low, high = advice.interval
    if not low <= 0 <= high:
        return None
    gain, error = (low + high) / 2, (high - low) / (2 * Z)
    distance = abs(gain) if advice.outcome == "level" else max(gain + TOLERATED_LOSS, -gain)
    needed = (rows + 2) * ((Z + _POWER) * error / max(distance, _SMALLEST_GAIN)) ** 2
    return max(ceil(needed), rows + 1)


def beats_commonest(score: float, commonest_answer: float | None) -> bool:
    return commonest_answer is None or score > commonest_answer + 1e-9


def held_out_score(result: Result, recipe_id: str) -> Measured | None:
    """A recipe's score on its job's holdout. Most recipes that lost the race have none."""
    if (holdout := result.holdout) is None:
        return None
    if recipe_id == (holdout.selected.recipe or result.recipe.id):
        return Measured(holdout.selected.score, holdout.selected.interval)
    own = _baseline_of(holdout, recipe_id)
    return Measured(own.score, score_interval(own.score, holdout.rows)) if own else None


def standing_of(result: Result, recipe_id: str) -> Standing | None:
    """The advice on any of a job's recipes. None if it has no held-out score, or no rival."""
    holdout = result.holdout
    if holdout is None or holdout.advice is None:
        return None
    if recipe_id == (holdout.selected.recipe or result.recipe.id):
        return Standing(holdout.advice.outcome, holdout.advice.rival, holdout.advice.gain)
    if recipe_id == CASCADE and holdout.cascade and holdout.predictions:
        return Standing(holdout.predictions.outcome, "current", holdout.predictions.gain)
    if (own := _baseline_of(holdout, recipe_id)) is None:
        return None
    # Only each baseline's gap to the winner is stored. The gap between two follows, if loosely.
    deficit = Measured(own.gain, own.interval)
    rivals: dict[Baseline | None, Comparison] = {
        None: _compared(holdout.selected.score, deficit.negated())
    }
    for name, other in holdout.baselines.items():
        if other is not own and not other.is_served:
            gain = difference(Measured(other.gain, other.interval), deficit)
            rivals[name] = _compared(other.score, gain)
    outcome, rival = _judge(rivals, holdout.rows)
    if outcome != "behind" and not beats_commonest(own.score, holdout.commonest_answer):
        outcome = "unclear"
    return Standing(outcome, rival, rivals[rival].gain)


def _judge(rivals: Mapping[Name, Comparison], rows: int) -> tuple[Outcome, Name]:
    """The outcome, and the strongest of the rivals that decide it."""
    # Scores move in steps of a row. Without half a step to spare, `level` would be given too often.
    least = 0.5 / rows - TOLERATED_LOSS
    others = {name: each for name, each in rivals.items() if not each.is_served}
    deciding: list[tuple[Outcome, list[Name]]] = [
        ("behind", [name for name, each in others.items() if each.interval[1] < 0]),
        ("unclear", [name for name, each in others.items() if each.interval[0] <= min(least, 0)]),
        ("level", [name for name, each in rivals.items() if each.interval[0] <= 0]),
        ("ahead", list(rivals)),
    ]
    outcome, names = next(each for each in deciding if each[1])
    return outcome, max(names, key=lambda name: rivals[name].score)


def _baseline_of(holdout: HoldoutScores, recipe_id: str) -> Comparison | None:
    """A recipe beside the winner, if the holdout scored it."""
    other = {CASCADE: holdout.cascade, CLASSIFIER: holdout.classifier}.get(recipe_id)
    if isinstance(other, HeldOutCascade | Classifier) and other.gain_interval:
        return _compared(other.score, Measured(other.gain or 0, other.gain_interval).negated())
    return next((each for each in holdout.baselines.values() if each.recipe == recipe_id), None)


def _compared(score: float, gain: Measured) -> Comparison:
    return Comparison(score=score, gain=gain.value, interval=gain.interval)
