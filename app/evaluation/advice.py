"""The advice on a chosen prompt, from its holdout scores beside the baselines'."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import ceil, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from app.evaluation.intervals import Z, adjusted_gain, gain_interval, score_interval
from casebook.schemas.result import (
    Advice,
    Baseline,
    Classifier,
    Comparison,
    HoldoutScores,
    Selected,
)

Scores = Sequence[float | None]
"""One per holdout row. None where the call failed or could not be paid for."""

_RIVALS: tuple[Baseline, ...] = ("current", "zero_shot", "knn_pool", "random")
"""Of two with one score, the advice names the earlier: the one that is less trouble."""
_POWER = NormalDist().inv_cdf(0.8)
_SMALLEST_GAIN = 0.02


class RowScores(NamedTuple):
    """One prompt on the holdout, row by row."""

    scores: Scores
    tokens: Sequence[int] = ()


def judge_holdout(
    selected: RowScores,
    baselines: Mapping[Baseline, RowScores],
    labels: Sequence[str] | None = None,
    classifier: Scores | None = None,
    fields: Mapping[str, float] | None = None,
) -> HoldoutScores | None:
    """Compares on the rows that every prompt was scored on. None if there are too few."""
    answered = [row for row, score in enumerate(selected.scores) if score is not None]
    # A baseline that mostly failed is left out, so that it does not take the rows with it.
    kept = {
        name: prompt
        for name, prompt in baselines.items()
        if 2 * sum(prompt.scores[row] is not None for row in answered) > len(answered)
    }
    rows = [row for row in answered if all(t.scores[row] is not None for t in kept.values())]
    if (baselines and not kept) or not rows:
        return None

    def on_rows(scores: Scores) -> list[float]:
        return [scores[row] or 0.0 for row in rows]

    def length(prompt: RowScores) -> float | None:
        return round(fmean(on_rows(prompt.tokens)), 1) if prompt.tokens else None

    ours = on_rows(selected.scores)
    comparisons = {name: _compare(ours, on_rows(t.scores), length(t)) for name, t in kept.items()}
    advice = advise(comparisons, baselines) if kept else None
    rows_needed = None
    if advice and advice.interval[0] <= 0 <= advice.interval[1]:
        rows_needed = _rows_needed(ours, on_rows(kept[advice.rival].scores))
    return HoldoutScores(
        rows=len(rows),
        selected=Selected(
            score=fmean(ours),
            interval=score_interval(fmean(ours), len(ours)),
            recall=_recall(ours, [labels[row] for row in rows]) if labels else {},
            fields=dict(fields or {}),
            prompt_tokens=length(selected),
        ),
        baselines=comparisons,
        advice=advice,
        classifier=Classifier(score=fmean(on_rows(classifier))) if classifier else None,
        rows_needed=rows_needed,
    )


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
