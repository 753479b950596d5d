"""Compares models that were sent the same prompts, from their scores on each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from app.evaluation.advice import LEAST_SCORED
from app.evaluation.holdout_scores import HeldOutRows, RowScores
from app.evaluation.intervals import Measured
from casebook.schemas.llm import Role
from casebook.schemas.result import ModelScore
from casebook.schemas.values import Notice


@dataclass(frozen=True)
class ModelRows:
    """One model on the held-out rows."""

    role: Role
    model: str
    scores: RowScores
    seconds: Sequence[float] = ()
    """Of each reply."""
    costs: Sequence[float] = ()
    """Of each row that got a reply. Empty if the price is unknown."""
    error: Notice | None = None

    @property
    def scored(self) -> list[int]:
        return [row for row, score in enumerate(self.scores.scores) if score is not None]

    @property
    def has_score(self) -> bool:
        return len(self.scored) >= LEAST_SCORED * len(self.scores.scores)


def score_models(models: Sequence[ModelRows], held_out: HeldOutRows) -> list[ModelScore]:
    """Gives each model's score, and its gain over the first.

    A gain is on the rows that those two were scored on, so one model's outage costs no other a row.
    """
    return [_score(each, models[0], held_out) for each in models]


def _score(model: ModelRows, first: ModelRows, held_out: HeldOutRows) -> ModelScore:
    rows, score, gain = model.scored, None, None
    if model.has_score:
        score = held_out.averager(rows).score(model.scores.on(rows))
    if score and model is first:
        gain = Measured(0.0, (0.0, 0.0))
    elif score and first.has_score:
        shared = sorted({*rows} & {*first.scored})
        gain = held_out.averager(shared).gain(model.scores.on(shared), first.scores.on(shared))
    return ModelScore(
        model=model.model,
        role=model.role,
        rows=len(rows),
        score=score.value if score else None,
        score_interval=score.interval if score else None,
        gain=gain.value if gain else None,
        interval=gain.interval if gain else None,
        cost_per_1000=1000 * sum(model.costs) / len(model.costs) if model.costs else None,
        median_seconds=round(median(model.seconds), 4) if model.seconds else None,
        failures=model.scores.failures(rows),
        error=model.error,
    )
