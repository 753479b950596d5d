"""Compares a prompt with its baselines, from their scores on each held-out row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from app.evaluation.advice import LEAST_SCORED, advise, beats_commonest, rows_needed, worse_advice
from app.evaluation.averages import Averager, positions_by_answer
from app.evaluation.intervals import Measured, difference, z_for
from casebook.schemas.cascade import HeldOutCascade
from casebook.schemas.result import (
    Baseline,
    Classifier,
    ComparedPredictions,
    Comparison,
    Earlier,
    HoldoutScores,
    Selected,
)
from casebook.schemas.task import Average


@dataclass(frozen=True)
class RowScores:
    """One prompt on the holdout, row by row."""

    scores: Sequence[float | None]
    """None where an outage, or the budget, left the row unscored."""
    tokens: Sequence[int] = ()
    faults: Sequence[str | None] = ()
    recipe: str | None = None
    is_served: bool = False
    """These two are of a baseline, as in its `Comparison`."""
    costs: Sequence[float] = ()
    """Empty if the price is unknown."""
    calls: Sequence[int] = ()
    """Of a cascade. 0 where the model was not asked."""

    def on(self, rows: Sequence[int]) -> list[float]:
        return [self.scores[row] or 0.0 for row in rows]

    def mean_tokens(self, rows: Sequence[int]) -> float | None:
        counted = [self.tokens[row] for row in rows if self.tokens and self.tokens[row]]
        return round(fmean(counted), 1) if counted else None

    def failures(self, rows: Sequence[int]) -> dict[str, int]:
        faults = (self.faults[row] for row in rows) if self.faults else ()
        return dict(Counter(filter(None, faults)).most_common())


@dataclass(frozen=True)
class HeldOutRows:
    """What is known of the rows, beside the prompts' scores on them."""

    expected: Sequence[str]
    """Each one's right answer."""
    has_labels: bool = False
    average: Average = "rows"
    looks: int = 1
    groups: Sequence[int] = ()
    """Each one's group, if any two share one."""
    classifier: RowScores | None = None
    cascade: RowScores | None = None
    their_predictions: RowScores | None = None
    """Of the job that an evaluation is against, if either job predicts by a cascade."""
    frequencies: Sequence[float] = ()
    """How much of new inputs each stands for. Empty if rare labels were not drawn more."""
    fields: dict[str, float] = field(default_factory=dict)
    """The chosen prompt's score on each field of a JSON answer."""
    earlier: Measured | None = None
    """The chosen prompt's score on other rows, in an earlier job."""
    earlier_cascade: Measured | None = None

    def per_input(self, values: Sequence[float], rows: Sequence[int]) -> float:
        """The mean of a value, such as a cost, that new inputs would have."""
        weights = [self.frequencies[row] for row in rows] if self.frequencies else None
        return fmean([values[row] for row in rows], weights if weights and any(weights) else None)

    def cost_per_1000(self, way: RowScores, rows: Sequence[int]) -> float | None:
        return 1000 * self.per_input(way.costs, rows) if way.costs else None

    def averager(self, rows: Sequence[int]) -> Averager:
        groups = [self.groups[row] for row in rows] if self.groups else ()
        expected = [self.expected[row] for row in rows]
        return Averager(expected, self.average, z_for(self.looks), groups)


def judge_holdout(
    selected: RowScores, baselines: Mapping[Baseline, RowScores], held_out: HeldOutRows
) -> HoldoutScores | None:
    """Compares on the rows that every prompt was scored on. None if there are none."""
    answered = [row for row, score in enumerate(selected.scores) if score is not None]
    # A baseline that is mostly unscored is left out, so that it does not take the rows with it.
    kept = {
        name: prompt
        for name, prompt in baselines.items()
        if 2 * sum(prompt.scores[row] is not None for row in answered) > len(answered)
    }
    rows = [row for row in answered if all(each.scores[row] is not None for each in kept.values())]
    if not rows:
        return None
    expected, ours = [held_out.expected[row] for row in rows], selected.on(rows)
    averager = held_out.averager(rows)
    score, commonest = averager.score(ours), averager.commonest_answer()

    def compared(prompt: RowScores) -> Comparison:
        gain = averager.gain(ours, prompt.on(rows))
        return Comparison(
            score=averager.score(prompt.on(rows)).value,
            gain=gain.value,
            interval=gain.interval,
            prompt_tokens=prompt.mean_tokens(rows),
            failures=prompt.failures(rows),
            recipe=prompt.recipe,
            is_served=prompt.is_served,
        )

    comparisons = {name: compared(prompt) for name, prompt in kept.items()}
    advice = None
    if comparisons and len(rows) >= LEAST_SCORED * len(selected.scores):
        is_better = beats_commonest(score.value, commonest)
        advice = advise(comparisons, baselines, len(rows), beats_commonest=is_better)
    classifier, cascade, predictions = held_out.classifier, held_out.cascade, None
    if advice and (theirs := held_out.their_predictions):
        predictions = _predictions(cascade or selected, theirs, rows, held_out)
        advice = worse_advice(advice, predictions) if predictions else None
    cascaded = _cascade(cascade, selected, rows, held_out) if cascade else None
    now = Measured(cascaded.score, cascaded.interval) if cascaded else None
    return HoldoutScores(
        rows=len(rows),
        unscored=len(selected.scores) - len(rows),
        average=held_out.average,
        looks=held_out.looks,
        selected=Selected(
            score=score.value,
            interval=score.interval,
            recall=_recall(ours, expected) if held_out.has_labels else {},
            fields=held_out.fields,
            prompt_tokens=selected.mean_tokens(rows),
            cost_per_1000=held_out.cost_per_1000(selected, rows),
            failures=selected.failures(rows),
        ),
        baselines=comparisons,
        advice=advice,
        rows_needed=rows_needed(advice, len(rows)) if advice else None,
        commonest_answer=commonest,
        earlier=_earlier(score, held_out.earlier),
        earlier_cascade=_earlier(now, held_out.earlier_cascade),
        classifier=_classifier(compared(classifier)) if classifier else None,
        cascade=cascaded,
        predictions=predictions,
    )


def _predictions(
    ours: RowScores, theirs: RowScores, scored: Sequence[int], held_out: HeldOutRows
) -> ComparedPredictions | None:
    """None if too few of the rows have both."""
    rows = [row for row in scored if None not in (ours.scores[row], theirs.scores[row])]
    if len(rows) < LEAST_SCORED * len(ours.scores):
        return None
    averager = held_out.averager(rows)
    score, against = (averager.score(each.on(rows)).value for each in (ours, theirs))
    gain = averager.gain(ours.on(rows), theirs.on(rows))
    rival = Comparison(score=against, gain=gain.value, interval=gain.interval)
    is_better = beats_commonest(score, averager.commonest_answer())
    advice = advise({"current": rival}, ["current"], len(rows), beats_commonest=is_better)
    return ComparedPredictions(
        score=score,
        against=against,
        gain=gain.value,
        interval=gain.interval,
        outcome=advice.outcome,
    )


def _classifier(compared: Comparison) -> Classifier:
    gain = Measured(compared.gain, compared.interval).negated()
    return Classifier(score=compared.score, gain=gain.value, gain_interval=gain.interval)


def _cascade(
    cascade: RowScores, prompt: RowScores, scored: Sequence[int], held_out: HeldOutRows
) -> HeldOutCascade | None:
    """None if many of its calls are missing, since those are the hard rows."""
    rows = [row for row in scored if cascade.scores[row] is not None]
    is_asked = [calls > 0 for calls in cascade.calls]
    if len(scored) - len(rows) > (1 - LEAST_SCORED) * sum(is_asked[row] for row in scored):
        return None
    averager = held_out.averager(rows)
    score, gain = averager.score(cascade.on(rows)), averager.gain(cascade.on(rows), prompt.on(rows))
    return HeldOutCascade(
        score=score.value,
        interval=score.interval,
        call_share=held_out.per_input(is_asked, scored),
        calls_per_1000=round(1000 * held_out.per_input(cascade.calls, scored)),
        gain=gain.value,
        gain_interval=gain.interval,
        prompt_tokens=cascade.mean_tokens(rows),
        cost_per_1000=held_out.cost_per_1000(cascade, rows),
    )


def _recall(scores: Sequence[float], labels: Sequence[str]) -> dict[str, float]:
    by_label = positions_by_answer(labels).items()
    return {label: fmean(scores[row] for row in rows) for label, rows in by_label}


def _earlier(now: Measured | None, before: Measured | None) -> Earlier | None:
    if now is None or before is None:
        return None
    change = difference(now, before)
    return Earlier(score=before.value, change=change.value, interval=change.interval)
