"""The verdict on a chosen prompt, from its holdout scores beside the baselines'."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import ceil, sqrt
from statistics import NormalDist, fmean
from typing import Literal

from app.domain.result import Baseline, Comparison, Holdout, Selected
from app.domain.spec import GeneratorName
from app.evaluation.intervals import Z, adjusted_gain, gain_interval, score_interval

Scores = Sequence[float | None]
"""One per holdout row. None where the call failed or could not be paid for."""

BASELINE_NAMES: dict[Baseline, str] = {
    "current": "your current examples",
    "random": "random examples",
    "knn_pool": "plain KNN over the pool",
    "zero_shot": "no examples",
}
"""In the order in which they are preferred as the verdict's yardstick."""

_POWER = NormalDist().inv_cdf(0.8)
_SMALLEST_GAIN = 0.02


def judge_holdout(
    selected: Scores,
    baselines: Mapping[Baseline, Scores],
    labels: Sequence[str] | None,
    generator: GeneratorName,
) -> Holdout | None:
    """Compare on the rows that every prompt was scored on. None if there are too few."""
    answered = [row for row, score in enumerate(selected) if score is not None]
    # A baseline that mostly failed is left out, so that it does not take the rows with it.
    kept = {
        name: scores
        for name, scores in baselines.items()
        if 2 * sum(scores[row] is not None for row in answered) > len(answered)
    }
    failed = baselines.keys() - kept.keys()
    rows = [row for row in answered if all(scores[row] is not None for scores in kept.values())]
    if not kept or not rows:
        return None

    def on_rows(scores: Scores) -> list[float]:
        return [scores[row] or 0.0 for row in rows]

    ours = on_rows(selected)
    comparisons = {name: _compare(ours, on_rows(scores)) for name, scores in kept.items()}
    against = next(name for name in BASELINE_NAMES if name in kept)
    low, high = comparisons[against].interval
    verdict: Literal["better", "worse", "inconclusive"] = (
        "better" if low > 0 else "worse" if high < 0 else "inconclusive"
    )
    holdout = Holdout(
        rows=len(rows),
        selected=Selected(
            score=fmean(ours),
            interval=score_interval(fmean(ours), len(ours)),
            recall=_recall(ours, [labels[row] for row in rows]) if labels else {},
        ),
        baselines=comparisons,
        verdict=verdict,
        against=against,
        rows_needed=_rows_needed(ours, on_rows(kept[against])) if low <= 0 <= high else None,
        summary="",
    )
    summary = _summary(holdout, generator)
    if left_out := [name for baseline, name in BASELINE_NAMES.items() if baseline in failed]:
        summary += f" Too few calls were answered to compare it with {' or '.join(left_out)}."
    return holdout.model_copy(update={"summary": summary})


def _compare(ours: list[float], theirs: list[float]) -> Comparison:
    return Comparison(
        score=fmean(theirs), gain=fmean(ours) - fmean(theirs), interval=gain_interval(ours, theirs)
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


def _summary(holdout: Holdout, generator: GeneratorName) -> str:
    yardstick, name = holdout.baselines[holdout.against], BASELINE_NAMES[holdout.against]
    low, high = yardstick.interval
    opening = {
        "better": f"The chosen prompt is better than {name}",
        "worse": f"The chosen prompt is worse than {name}",
        "inconclusive": f"The chosen prompt cannot be told apart from {name}",
    }[holdout.verdict]
    sentences = [
        f"{opening}: {holdout.selected.score:.0%} against {yardstick.score:.0%} on {holdout.rows} "
        f"held-out rows (gain {100 * yardstick.gain:+.0f} points, "
        f"95% interval {100 * low:+.1f} to {100 * high:+.1f})."
    ]
    if holdout.rows_needed:
        sentences.append(f"It would take about {holdout.rows_needed:,} rows to tell.")
    zero_shot, knn = holdout.baselines.get("zero_shot"), holdout.baselines.get("knn_pool")
    if zero_shot and zero_shot.interval[0] <= 0:
        sentences.append(f"The cheaper zero-shot prompt ({zero_shot.score:.0%}) {_how(zero_shot)}.")
    if generator == "knn-pool":
        sentences.append("The chosen prompt is plain KNN over the pool, not a searched subset.")
    elif knn and knn.interval[1] < 0:
        sentences.append(
            f"Plain KNN over the pool ({knn.score:.0%}) did better: ask for the generator knn-pool."
        )
    return " ".join(sentences)


def _how(zero_shot: Comparison) -> str:
    """An interval that holds zero does not show that two prompts are alike."""
    if zero_shot.interval[1] < 0:
        return "does better"
    if zero_shot.gain <= _SMALLEST_GAIN:
        return "does as well, within the margin of error"
    return "scores lower, but these rows are too few to be sure"
