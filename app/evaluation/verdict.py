"""The advice and the verdict on a chosen prompt, from its holdout scores beside the baselines'."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import ceil, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from app.evaluation.intervals import Z, adjusted_gain, gain_interval, score_interval
from app.evaluation.summary import BASELINE_NAMES, summarise
from casebook.schemas.result import Advice, Baseline, Classifier, Comparison, Holdout, Selected

Scores = Sequence[float | None]
"""One per holdout row. None where the call failed or could not be paid for."""

_RIVALS: tuple[Baseline, ...] = ("current", "zero_shot", "knn_pool", "random")
"""Of two with one score, the advice names the earlier: the one that is less trouble."""
_POWER = NormalDist().inv_cdf(0.8)
_SMALLEST_GAIN = 0.02


class Trial(NamedTuple):
    """One prompt on the holdout, row by row."""

    scores: Scores
    tokens: Sequence[int] = ()


def judge_holdout(
    selected: Trial,
    baselines: Mapping[Baseline, Trial],
    labels: Sequence[str] | None = None,
    classifier: Scores | None = None,
    same_as: Baseline | None = None,
) -> Holdout | None:
    """Compare on the rows that every prompt was scored on. None if there are too few.

    `same_as` is the baseline that the chosen prompt is, if it is one.
    """
    answered = [row for row, score in enumerate(selected.scores) if score is not None]
    # A baseline that mostly failed is left out, so that it does not take the rows with it.
    kept = {
        name: trial
        for name, trial in baselines.items()
        if 2 * sum(trial.scores[row] is not None for row in answered) > len(answered)
    }
    rows = [row for row in answered if all(t.scores[row] is not None for t in kept.values())]
    if (baselines and not kept) or not rows:
        return None

    def on_rows(scores: Scores) -> list[float]:
        return [scores[row] or 0.0 for row in rows]

    def length(trial: Trial) -> float | None:
        return round(fmean(on_rows(trial.tokens)), 1) if trial.tokens else None

    ours = on_rows(selected.scores)
    comparisons = {name: _compare(ours, on_rows(t.scores), length(t)) for name, t in kept.items()}
    holdout = Holdout(
        rows=len(rows),
        selected=Selected(
            score=fmean(ours),
            interval=score_interval(fmean(ours), len(ours)),
            recall=_recall(ours, [labels[row] for row in rows]) if labels else {},
            prompt_tokens=length(selected),
        ),
        baselines=comparisons,
        advice=advise(comparisons, baselines) if kept else None,
        classifier=Classifier(score=fmean(on_rows(classifier))) if classifier else None,
        verdict=None,
        against=None,
        summary="",
    )
    if not kept:
        return holdout
    against = next(name for name in BASELINE_NAMES if name in kept)
    low, high = comparisons[against].interval
    theirs = on_rows(kept[against].scores)
    judged = {
        "verdict": "better" if low > 0 else "worse" if high < 0 else "inconclusive",
        "against": against,
        "rows_needed": _rows_needed(ours, theirs) if low <= 0 <= high else None,
    }
    holdout = holdout.model_copy(update=judged)
    return holdout.model_copy(update={"summary": summarise(holdout, baselines, same_as)})


def advise(comparisons: Mapping[Baseline, Comparison], rivals: Collection[Baseline]) -> Advice:
    """A rival that could not be compared was not beaten."""
    better = {name for name, each in comparisons.items() if each.interval[1] < 0}
    unbeaten = {name for name, each in comparisons.items() if each.interval[0] <= 0}
    deciding = better or unbeaten or comparisons.keys()
    rival = max((n for n in _RIVALS if n in deciding), key=lambda name: comparisons[name].score)
    is_level = unbeaten or len(comparisons) < len(rivals)
    return Advice(
        outcome="behind" if better else "level" if is_level else "ahead",
        rival=rival,
        gain=comparisons[rival].gain,
        interval=comparisons[rival].interval,
    )


def _compare(ours: list[float], theirs: list[float], prompt_tokens: float | None) -> Comparison:
    return Comparison(
        score=fmean(theirs),
        gain=fmean(ours) - fmean(theirs),
        interval=gain_interval(ours, theirs),
        prompt_tokens=prompt_tokens,
    )


def _recall(scores: list[float], labels: list[str]) -> dict[str, float]:
    by_label = defaultdict(list)
    for label, score in zip(labels, scores, strict=True):
        by_label[label].append(score)
    return {label: fmean(by_label[label]) for label in sorted(by_label)}


def _rows_needed(ours: list[float], theirs: list[float]) -> int:
    """n = ((z + z_power) · deviation / gain)², for 80% power at the gain seen, or at 2 points."""
    gain, error = adjusted_gain(ours, theirs)
    deviation = error * sqrt(len(ours) + 2)
    needed = ((Z + _POWER) * deviation / max(abs(gain), _SMALLEST_GAIN)) ** 2
    return max(ceil(needed), len(ours) + 1)
