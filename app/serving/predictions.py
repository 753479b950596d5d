"""Answers for new inputs: the served prompt, the model's replies, and a vote over them."""

import asyncio
from collections.abc import Sequence
from functools import partial

from app.models.language_model import CallFailed, Fault, Reply
from app.models.pacing import Pacer
from app.scoring.answers import extract_answer, vote
from app.serving.clients import Client
from casebook.errors import Invalid
from casebook.prompting.compose import Composed
from casebook.schemas.replies import Prediction
from casebook.schemas.task import Task
from casebook.schemas.values import Notice, Row

_OF_ONE_INPUT = (Fault.OVERFLOW, Fault.FILTERED, Fault.OVERSIZED, Fault.OUTPUT_CAP)


async def predict(
    client: Client, task: Task, queries: Sequence[Row], built: Sequence[Composed], samples: int
) -> list[Prediction]:
    """Raises CallFailed only if no input got a reply, so that none that was paid for is lost."""
    batch = _Batch(client, client.llm.temperature_for(samples))
    flat = await batch.run([each for each in built for _ in range(samples)])
    if isinstance(flat[0], CallFailed) and not any(isinstance(each, Reply) for each in flat):
        raise batch.fatal or flat[0]
    by_input = [flat[start : start + samples] for start in range(0, len(flat), samples)]
    # A caller's `task.extract` may be slow, and must not hold up the event loop.
    return await asyncio.to_thread(list, map(partial(_voted, task), queries, built, by_input))


class _Batch:
    """One request's calls. None is sent after a failure that the others would share."""

    def __init__(self, client: Client, temperature: float) -> None:
        self.fatal: CallFailed | None = None
        self._client = client
        self._temperature = temperature
        self._slots = asyncio.Semaphore(client.llm.concurrency)
        self._pacer = Pacer(client.llm.requests_per_minute)

    async def run(self, prompts: Sequence[Composed]) -> list[Reply | CallFailed]:
        # One call goes ahead, so that a wrong key or setting costs only that one.
        ahead = [] if self._client.is_working else [await self._call(prompts[0])]
        return ahead + await asyncio.gather(*map(self._call, prompts[len(ahead) :]))

    async def _call(self, asked: Composed) -> Reply | CallFailed:
        async with self._slots:
            try:
                return self.fatal or await self._client.persist(partial(self._attempt, asked))
            except CallFailed as failure:
                if failure.fault not in _OF_ONE_INPUT:
                    self.fatal, self._client.is_working = failure, False
                return failure

    async def _attempt(self, asked: Composed) -> Reply:
        async with self._pacer.turn():
            pass
        # Rendered only now, so that no more prompts are held than there are calls in flight.
        return await self._client.model.complete(asked.prompt, self._temperature)


def _voted(
    task: Task, query: Row, built: Composed, outcomes: Sequence[Reply | CallFailed]
) -> Prediction:
    replies = [outcome.text for outcome in outcomes if isinstance(outcome, Reply)]
    if not replies and isinstance(failure := outcomes[0], CallFailed):
        why = Notice(code=failure.fault, message=failure.message)
        return Prediction(answer=None, reply=None, rows=list(built.rows), error=why)
    try:
        answers = [extract_answer(task, reply, query) for reply in replies]
    except Invalid as error:
        why = Notice(code=error.code, message=error.message)
        return Prediction(answer=None, reply=replies[0], rows=list(built.rows), error=why)
    winner = vote(task, answers)
    return Prediction(answer=answers[winner], reply=replies[winner], rows=list(built.rows))
