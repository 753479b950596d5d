"""A holdout in words: the advice first."""

from collections.abc import Collection

from casebook.schemas.job import JobSpec
from casebook.schemas.result import Advice, Baseline, Comparison, HoldoutScores

BASELINE_NAMES: dict[Baseline, str] = {
    "current": "your current prompt",
    "random": "random examples",
    "knn_pool": "plain KNN over the pool",
    "zero_shot": "no examples",
}

RIVAL_NAMES: dict[Baseline, str] = BASELINE_NAMES | {"zero_shot": "the prompt with no examples"}
"""For sentences, where "level with no examples" would mislead."""

_AS_GOOD = 0.02


def summarise(
    holdout: HoldoutScores, rivals: Collection[Baseline], same_as: Baseline | None
) -> str:
    """`same_as` is the rival that the chosen prompt is, if it is one."""
    assert holdout.advice
    sentences = [_advice(holdout, holdout.advice, same_as)]
    if holdout.rows_needed and holdout.advice.rival != same_as:
        name = RIVAL_NAMES[holdout.advice.rival]
        sentences.append(
            f"It would take about {holdout.rows_needed:,} rows to tell it from {name}."
        )
    zero_shot = holdout.baselines.get("zero_shot")
    if zero_shot and zero_shot.interval[0] <= 0 and same_as != "zero_shot":
        sentences.append(f"The cheaper zero-shot prompt ({zero_shot.score:.0%}) {_how(zero_shot)}.")
    if holdout.classifier and holdout.classifier.score >= holdout.selected.score - _AS_GOOD:
        sentences.append(
            f"A classifier fitted on your rows scored {holdout.classifier.score:.0%} with no model "
            "call, so this task may not need a language model."
        )
    if missing := [
        n for key, n in BASELINE_NAMES.items() if key in {*rivals} - {*holdout.baselines}
    ]:
        sentences.append(f"Too few calls were answered to compare it with {' or '.join(missing)}.")
    return " ".join(sentences)


def summarise_evaluation(holdout: HoldoutScores, against: str) -> str:
    """`against` is the id of the job that it was compared with."""
    selected = holdout.selected
    low, high = selected.interval
    scored = (
        f"The prompt scored {selected.score:.0%} on {holdout.rows:,} rows "
        f"(95% interval {low:.0%} to {high:.0%})."
    )
    if holdout.advice is None:
        return scored
    theirs = holdout.baselines["current"]
    how = {"ahead": "ahead of", "level": "level with", "behind": "behind"}[holdout.advice.outcome]
    return f"{scored} It is {how} {against} ({theirs.score:.0%}; {_gain(theirs)})."


def rival_names(spec: JobSpec, names: dict[Baseline, str] = RIVAL_NAMES) -> dict[Baseline, str]:
    """The baselines' names in one job, which may have its own for `current`."""
    return names | {"current": spec.current_name}


def _advice(holdout: HoldoutScores, advice: Advice, same_as: Baseline | None) -> str:
    score = f"{holdout.selected.score:.0%}"
    rival, name = holdout.baselines[advice.rival], RIVAL_NAMES[advice.rival]
    rows = f"on {holdout.rows} held-out rows"
    figures = f"{score} against {rival.score:.0%} {rows} ({_gain(rival)})"
    if advice.outcome == "ahead":
        return f"The chosen prompt is ahead of every free one. The strongest is {name}: {figures}."
    if advice.outcome == "behind":
        return f"The chosen prompt is behind {name}: {figures}. Use {name} instead."
    if same_as:
        plain = f"Use {RIVAL_NAMES[same_as]}: the search found nothing better."
        if same_as == advice.rival:
            return f"{plain} It scored {score} {rows}."
        return f"{plain} It is level with {name}: {figures}."
    if advice.interval[0] > 0:
        return f"The chosen prompt beat {name}, but not every free prompt was tested: {figures}."
    return f"The chosen prompt is level with {name}, within the margin of error: {figures}."


def _gain(comparison: Comparison) -> str:
    gain, low, high = (100 * each for each in (comparison.gain, *comparison.interval))
    return f"gain {gain:+.0f} points, 95% interval {low:+.1f} to {high:+.1f}"


def _how(zero_shot: Comparison) -> str:
    """An interval that holds zero does not show that two prompts are alike."""
    if zero_shot.interval[1] < 0:
        return "does better"
    if zero_shot.gain < -_AS_GOOD:
        return "scores higher, but these rows are too few to be sure"
    if zero_shot.gain <= _AS_GOOD:
        return "does as well, within the margin of error"
    return "scores lower, but these rows are too few to be sure"
