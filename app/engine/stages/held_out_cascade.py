"""Scores a cascade on the holdout, row by row."""

from collections.abc import Sequence
from typing import NamedTuple

from app.engine.stages.job_run import AnyRun
from app.evaluation.holdout_scores import RowScores
from app.store.calls import CallResult
from casebook.answering.answerers import Question
from casebook.schemas.cascade import CascadeMistake, HeldOutCascade
from casebook.schemas.replies import Prediction

_MISTAKES_KEPT = 50


class Cascaded(NamedTuple):
    scores: RowScores
    mistakes: list[CascadeMistake]

    def with_mistakes(self, judged: HeldOutCascade) -> HeldOutCascade:
        surest = sorted(self.mistakes, key=lambda each: -(each.confidence or 0))
        return judged.replace(wrong=len(surest), mistakes=surest[:_MISTAKES_KEPT])


async def score_cascade(
    run: AnyRun, steps: Sequence[Prediction | Question], expected: Sequence[str]
) -> Cascaded:
    """Each row's step is what the cascade began with: an answer, or a question for the model."""
    questions = {at: step for at, step in enumerate(steps) if isinstance(step, Question)}
    started = [run.trials.start("holdout", each.asked) for each in questions.values()]
    results = dict(zip(questions, await run.wait_for(started), strict=True))
    no_call = CallResult(None, None, None)
    by_row = [results.get(at, no_call) for at in range(len(steps))]
    scores, mistakes = [], []
    for at, row in enumerate(run.plan.holdout.rows):
        result, found = by_row[at], prediction_of(steps[at], by_row[at])
        scores.append(float(found.answer == expected[at]) if found else result.score)
        if scores[-1] == 0:
            mistakes.append(
                CascadeMistake(
                    row=row,
                    answer=found.answer if found else None,
                    confidence=found.confidence if found else None,
                    was_asked=at in questions,
                    asked_answer=result.answer,
                )
            )
    measured = RowScores(
        scores=scores,
        tokens=[each.prompt_tokens for each in by_row],
        costs=costs_of(run, by_row),
        calls=[run.spec.task.samples if at in questions else 0 for at in range(len(steps))],
    )
    return Cascaded(measured, mistakes)


def costs_of(run: AnyRun, results: Sequence[CallResult]) -> list[float]:
    """What each row would cost to serve, with nothing cached. Empty if the price is unknown."""
    price, samples = run.spec.target.price, run.spec.task.samples
    if price is None:
        return []
    return [samples * price.cost(each.prompt_tokens, each.completion_tokens) for each in results]


def prediction_of(step: Prediction | Question, result: CallResult) -> Prediction | None:
    """None if its call failed."""
    if isinstance(step, Prediction):
        return step
    return None if result.fault else step.answered(result.answer, None)
