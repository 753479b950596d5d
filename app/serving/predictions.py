"""Answers for new inputs. The request pays for their calls, and not the job."""

import asyncio
from collections.abc import Sequence
from functools import partial

from app.answering.answers import prompt_to_read, read_reply, voted
from app.answering.caller import Attempt, Caller
from app.models.language_model import CallFailed, Reply
from app.models.pacing import Pacer
from app.serving.clients import Client
from casebook.answering.answerers import Question
from casebook.answering.samples import Sample, read_sample
from casebook.prompting.compose import Composed
from casebook.schemas.job import Usage
from casebook.schemas.llm import FREE
from casebook.schemas.prompt import Prompt
from casebook.schemas.replies import Prediction, Predictions


async def predict(
    client: Client, steps: Sequence[Prediction | Question], samples: int
) -> Predictions:
    """Asks the model each question among the `steps`.

    Raises CallFailed only if no input got an answer or a reply, so that none is lost.
    """
    batch = _Batch(client, samples)
    predictions = await asyncio.gather(*map(batch.predict, steps))
    if batch.failure and all(each.error and each.reply is None for each in predictions):
        raise batch.failure
    return Predictions(predictions=predictions, usage=batch.usage)


class _Stopped(Exception):
    """An earlier call met a failure that this one would share."""

    def __init__(self, failure: CallFailed) -> None:
        self.failure = failure


class _Batch:
    """One request's calls, and their `Payer`."""

    def __init__(self, client: Client, samples: int) -> None:
        self.failure: CallFailed | None = None
        """The one that stopped the calls, or else the first."""
        self.usage = Usage(cost=0.0 if client.llm.price else None)
        self._client = client
        self._samples = samples
        self._stopped: _Stopped | None = None
        self._slots = asyncio.Semaphore(client.llm.concurrency)
        self._pacer = Pacer(client.llm.requests_per_minute)
        self._caller: Caller[_Batch] = Caller(
            client.model, client.settings.backoff_seconds, has_worked=True, is_up=client.is_working
        )

    async def predict(self, step: Prediction | Question) -> Prediction:
        if isinstance(step, Prediction):
            return step
        _, won = await voted(step.asked.task, self._samples, lambda _: self._sample(step.asked))
        return won.prediction(step)

    async def _sample(self, asked: Composed) -> Sample:
        try:
            reply = (await self._call(asked)).text
        except CallFailed as failure:
            self.failure = self.failure or failure
            return Sample(error=failure.notice)
        return await read_reply(asked.task, partial(read_sample, asked, reply))

    async def _call(self, asked: Composed) -> Reply:
        temperature = self._client.llm.temperature_for(self._samples)
        try:
            async with self._slots:
                # Rendered only now, so that no more prompts are held than calls are in flight.
                return await self._caller.call(prompt_to_read(asked), temperature, self)
        except _Stopped as stopped:
            raise stopped.failure from None

    async def send(self, attempt: Attempt, prompt: Prompt) -> Reply:
        if self._stopped:
            raise self._stopped
        async with self._pacer.turn():
            pass
        try:
            reply = await self._client.send(attempt)
        except CallFailed as failure:
            if failure.billed:
                self._count(failure)
            raise
        self._count(reply)
        return reply

    def _count(self, call: Reply | CallFailed) -> None:
        used, price = self.usage, self._client.llm.price
        tokens = call.prompt_tokens, call.completion_tokens
        cost = (price or FREE).cost(*tokens, call.cached_tokens, call.cache_write_tokens)
        self.usage = Usage(
            calls=used.calls + 1,
            prompt_tokens=used.prompt_tokens + call.prompt_tokens,
            completion_tokens=used.completion_tokens + call.completion_tokens,
            cost=(used.cost or 0) + cost if price else None,
            estimated=used.estimated or call.estimated,
        )

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def is_hopeless(self) -> bool:
        return self._stopped is not None

    def stop(self, failure: CallFailed, has_worked: bool) -> Exception:
        self._client.is_working = False
        self.failure, self._stopped = failure, _Stopped(failure)
        return self._stopped
