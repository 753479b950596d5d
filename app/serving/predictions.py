"""Answers for new inputs: the served prompt, the model's replies, and a vote over them."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial

from app.domain.prompt import Prompt, Reply
from app.domain.task import Task
from app.domain.values import Notice, Row, Value
from app.models.endpoints import connect
from app.models.language_model import CallFailed, Fault
from app.models.retry import with_retries
from app.prompting.answers import extract_answer, vote
from app.serving.prompts import Built
from app.serving.target import Target
from app.settings import Settings

_OF_ONE_INPUT = (Fault.OVERFLOW, Fault.FILTERED, Fault.OVERSIZED, Fault.OUTPUT_CAP)


class Prediction(Value):
    answer: str | None
    """Null if no answer could be read from the reply."""
    reply: str | None
    rows: list[int]
    """The exemplars that the prompt showed."""
    error: Notice | None = None
    """Why the model gave no reply for this input."""


async def predict(
    settings: Settings,
    task: Task,
    target: Target,
    queries: Sequence[Row],
    built: Sequence[Built],
    samples: int,
) -> list[Prediction]:
    """Raises CallFailed only if no input got a reply, so that none that was paid for is lost."""
    slots = asyncio.Semaphore(target.llm.concurrency)
    fatal: list[CallFailed] = []
    async with aclosing(connect(target.llm, settings, target.dialect)) as model:

        async def sample(prompt: Prompt) -> Reply | CallFailed:
            attempt = partial(model.complete, prompt, target.llm.temperature_for(samples))
            async with slots:
                try:
                    return (
                        fatal[0] if fatal else await with_retries(attempt, settings.backoff_seconds)
                    )
                except CallFailed as failure:
                    if failure.fault not in _OF_ONE_INPUT:
                        fatal.append(failure)
                    return failure

        flat = await asyncio.gather(
            *(sample(each.prompt) for each in built for _ in range(samples))
        )
    if isinstance(flat[0], CallFailed) and not any(isinstance(each, Reply) for each in flat):
        raise flat[0]
    by_input = [flat[start : start + samples] for start in range(0, len(flat), samples)]
    # A caller's `task.extract` may be slow, and must not hold up the event loop.
    return await asyncio.to_thread(list, map(partial(_voted, task), queries, built, by_input))


def _voted(
    task: Task, query: Row, built: Built, outcomes: Sequence[Reply | CallFailed]
) -> Prediction:
    replies = [outcome.text for outcome in outcomes if isinstance(outcome, Reply)]
    if not replies and isinstance(failure := outcomes[0], CallFailed):
        why = Notice(code=failure.fault, message=failure.message)
        return Prediction(answer=None, reply=None, rows=built.rows, error=why)
    answers = [extract_answer(task, reply, query) for reply in replies]
    winner = vote(task, answers)
    return Prediction(answer=answers[winner], reply=replies[winner], rows=built.rows)
