"""Scores a cascade on the holdout, row by row."""

from collections.abc import Sequence

from app.engine.stages.job_run import AnyRun
from app.evaluation.holdout_scores import RowScores
from app.store.calls import CallResult
from casebook.answering.answerers import Question
from casebook.schemas.replies import Prediction


async def score_cascade(
    run: AnyRun, steps: Sequence[Prediction | Question], expected: Sequence[str]
) -> RowScores:
    """Each row's step is what the cascade began with: an answer, or a question for the model."""
    questions = {row: step for row, step in enumerate(steps) if isinstance(step, Question)}
    started = [run.trials.start("holdout", each.asked) for each in questions.values()]
    results = dict(zip(questions, await run.wait_for(started), strict=True))
    no_call = CallResult(None, None, None)
    by_row = [results.get(row, no_call) for row in range(len(steps))]
    return RowScores(
        scores=list(map(_score, steps, by_row, expected)),
        tokens=[each.prompt_tokens for each in by_row],
        costs=costs_of(run, by_row),
        calls=[run.spec.task.samples if row in questions else 0 for row in range(len(steps))],
    )


def costs_of(run: AnyRun, results: Sequence[CallResult]) -> list[float]:
    """What each row would cost to serve, with nothing cached. Empty if the price is unknown."""
    price, samples = run.spec.target.price, run.spec.task.samples
    if price is None:
        return []
    return [samples * price.cost(each.prompt_tokens, each.completion_tokens) for each in results]


def _score(step: Prediction | Question, result: CallResult, expected: str) -> float | None:
    if isinstance(step, Prediction):
        return float(step.answer == expected)
    if result.fault:
        return result.score
    return float(step.answered(result.answer, None).answer == expected)
