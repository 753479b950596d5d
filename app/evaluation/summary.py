"""A holdout in words: the advice first."""

from collections.abc import Collection, Iterator

from app.evaluation.advice import LEAST_SCORED, advise, beats_commonest
from casebook.schemas.job import JobSpec
from casebook.schemas.result import Advice, Baseline, Comparison, Earlier, HoldoutScores, Outcome
from casebook.schemas.values import Interval

BASELINE_NAMES: dict[Baseline, str] = {
    "current": "your current prompt",
    "random": "random examples",
    "knn_pool": "plain KNN over the pool",
    "zero_shot": "no examples",
}

RIVAL_NAMES: dict[Baseline, str] = BASELINE_NAMES | {"zero_shot": "the prompt with no examples"}
"""For sentences, where "level with no examples" would mislead."""

_AS_GOOD = 0.02

BESIDE: dict[Outcome, str] = {
    "ahead": "ahead of",
    "level": "level with",
    "unclear": "not shown to be as good as",
    "behind": "behind",
}
"""Completes the sentence "The prompt is … its rival"."""


def rival_names(spec: JobSpec, names: dict[Baseline, str] = RIVAL_NAMES) -> dict[Baseline, str]:
    """The baselines' names in one job, which may have its own for `current`."""
    return names | {"current": spec.current_name}


def summarise(holdout: HoldoutScores, rivals: Collection[Baseline]) -> str:
    """For an optimization, whose `rivals` are the free prompts."""
    advice, baselines = holdout.advice, holdout.baselines
    if advice is None:
        return " ".join([_scored(holdout), *_cascade(holdout), *_how_scored(holdout)])
    sentences = [_advice(holdout, advice), *_how_scored(holdout)]
    sentences += _rows_needed(holdout, advice, RIVAL_NAMES[advice.rival])
    zero_shot = baselines.get("zero_shot")
    if zero_shot and zero_shot.interval[0] <= 0 and not zero_shot.is_served:
        sentences.append(f"The cheaper zero-shot prompt ({zero_shot.score:.0%}) {_how(zero_shot)}.")
    sentences += _cascade(holdout)
    classifier = holdout.classifier
    if (
        classifier
        and classifier.score >= holdout.selected.score - _AS_GOOD
        and beats_commonest(classifier.score, holdout.commonest_answer)
    ):
        sentences.append(
            f"A classifier fitted on your rows scored {classifier.score:.0%} with no model "
            "call, so this task may not need a language model. The recipe `classifier` serves it."
        )
    if missing := [name for key, name in BASELINE_NAMES.items() if key in {*rivals} - {*baselines}]:
        sentences.append(f"Too few calls were answered to compare it with {' or '.join(missing)}.")
    return " ".join(sentences)


def summarise_evaluation(holdout: HoldoutScores, against: str) -> str:
    """`against` is the id of the job that it was compared with."""
    sentences = [_scored(holdout)]
    if holdout.earlier:
        sentences.append(_change(holdout.earlier))
    if advice := holdout.advice:
        sentences += [*_beside(holdout, against), *_rows_needed(holdout, advice, against)]
    return " ".join([*sentences, *_cascade(holdout), *_how_scored(holdout)])


def _beside(holdout: HoldoutScores, against: str) -> Iterator[str]:
    """Says how each comparison with the other job came out, since the advice is only the worse."""
    baselines, theirs = holdout.baselines, holdout.baselines["current"]
    is_better = beats_commonest(holdout.selected.score, holdout.commonest_answer)
    outcome = advise(baselines, baselines, holdout.rows, beats_commonest=is_better).outcome
    yield f"It is {BESIDE[outcome]} {against} ({theirs.score:.0%}; {_gain(theirs)})."
    if both := holdout.predictions:
        yield (
            f"With any cascade, its predictions are {BESIDE[both.outcome]} that job's "
            f"({both.score:.0%} against {both.against:.0%}; "
            f"{_points('gain', both.gain, both.interval)})."
        )


def _scored(holdout: HoldoutScores) -> str:
    name, (low, high) = holdout.selected.recipe or "prompt", holdout.selected.interval
    return (
        f"The {name} scored {holdout.selected.score:.0%} on {holdout.rows:,} rows "
        f"(95% interval {low:.0%} to {high:.0%})."
    )


def _cascade(holdout: HoldoutScores) -> Iterator[str]:
    if (cascade := holdout.cascade) is None:
        return
    gain, alone = _points("gain", cascade.gain, cascade.gain_interval), holdout.selected
    yield (
        f"The cascade, which lets a classifier answer when it is sure, scored {cascade.score:.0%} "
        f"({gain}) and called the model for {cascade.call_share:.0%} of the inputs."
    )
    if holdout.earlier_cascade:
        yield _change(holdout.earlier_cascade)
    if cascade.cost_per_1000 is not None and alone.cost_per_1000:
        ours, theirs = money(cascade.cost_per_1000), money(alone.cost_per_1000)
        yield f"So 1,000 inputs cost {ours}, against {theirs} with the prompt alone."
    else:
        calls = cascade.calls_per_1000
        tokens = round(calls * (cascade.prompt_tokens or 0))
        yield f"So 1,000 inputs cost {calls:,} calls, with {tokens:,} prompt tokens."
    if cascade.gain_interval[1] < 0:
        yield "That is behind the prompt alone, so name the prompt's `recipe` when you predict."


def counted(number: int, noun: str = "") -> str:
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}" if noun else f"{number:,}"


def money(amount: float) -> str:
    """In the currency of the model's price, which has no name."""
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}"


def _change(earlier: Earlier) -> str:
    low, high = earlier.interval
    before, change = f"{earlier.score:.0%}", _points("change", earlier.change, earlier.interval)
    if low <= 0 <= high:
        return f"It scored {before} before, which is within the margin of error ({change})."
    return f"It {'fell' if high < 0 else 'rose'} from {before} ({change})."


def _advice(holdout: HoldoutScores, advice: Advice) -> str:
    score = f"{holdout.selected.score:.0%}"
    rival, name = holdout.baselines[advice.rival], RIVAL_NAMES[advice.rival]
    rows = f"on {holdout.rows} held-out rows"
    figures = f"{score} against {rival.score:.0%} {rows} ({_gain(rival)})"
    served = next((key for key, each in holdout.baselines.items() if each.is_served), None)
    if advice.outcome == "ahead":
        return f"The chosen prompt is ahead of every free one. The strongest is {name}: {figures}."
    if advice.outcome == "behind":
        return f"The chosen prompt is behind {name}: {figures}. Use {name} instead."
    if advice.outcome == "unclear":
        found = f"It scored {score} {rows}" if rival.is_served else f"Beside {name}: {figures}"
        return f"It is unclear whether the chosen prompt is worth using. {found}."
    if served is None:
        return f"The chosen prompt is level with {name}, and not 5 points worse: {figures}."
    plain = f"Use {RIVAL_NAMES[served]}: the search found nothing better."
    if rival.is_served:
        return f"{plain} It scored {score} {rows}."
    return f"{plain} It is level with {name}: {figures}."


def _rows_needed(holdout: HoldoutScores, advice: Advice, name: str) -> list[str]:
    if not holdout.rows_needed or holdout.baselines[advice.rival].is_served:
        return []
    return [f"It would take about {holdout.rows_needed:,} rows to tell it from {name}."]


def _how_scored(holdout: HoldoutScores) -> Iterator[str]:
    """What a reader must know to take the score for what it is."""
    selected, total = holdout.selected, holdout.rows + holdout.unscored
    if holdout.rows < LEAST_SCORED * total:
        yield f"Only {holdout.rows:,} of the {total:,} rows could be scored, so there is no advice."
    if not beats_commonest(selected.score, holdout.commonest_answer):
        yield (
            "That is no better than always giving the commonest answer "
            f"({holdout.commonest_answer:.0%})."
        )
    if selected.failures:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in selected.failures.items())
        yield f"Failed calls scored 0: {causes}."
    if holdout.average == "labels":
        yield "Labels weigh equally: each score is the mean of the labels' own scores."
    if holdout.looks > 1:
        yield f"{holdout.looks} jobs have been scored on these rows, so the intervals are wider."


def _gain(comparison: Comparison) -> str:
    return _points("gain", comparison.gain, comparison.interval)


def _points(name: str, difference: float, interval: Interval) -> str:
    value, low, high = (100 * each for each in (difference, *interval))
    return f"{name} {value:+.0f} points, 95% interval {low:+.1f} to {high:+.1f}"


def _how(zero_shot: Comparison) -> str:
    """Says how the prompt with no examples did.

    An interval that holds zero does not show that two prompts are alike.
    """
    if zero_shot.interval[1] < 0:
        return "does better"
    if zero_shot.gain < -_AS_GOOD:
        return "scores higher, but these rows are too few to be sure"
    if zero_shot.gain <= _AS_GOOD:
        return "does as well, within the margin of error"
    return "scores lower, but these rows are too few to be sure"
