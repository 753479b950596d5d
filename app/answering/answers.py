"""Gets an input's answer: samples replies, reads each, and votes over them."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

from casebook.prompting.compose import Composed
from casebook.reading.answers import vote
from casebook.reading.cut_replies import has_answered
from casebook.schemas.prompt import Prompt
from casebook.schemas.task import Task


class Sample(Protocol):
    """One call's outcome."""

    @property
    def answer(self) -> str | None: ...

    @property
    def fault(self) -> str | None:
        """Why it has no say in the vote."""


SampleT = TypeVar("SampleT", bound=Sample)
T = TypeVar("T")


def prompt_to_read(asked: Composed) -> Prompt:
    """The prompt for a call whose answer will be read, which no cap of ours may then cut short."""
    return replace(asked.prompt, has_answered=partial(has_answered, asked.task, asked.query.row))


async def voted(
    task: Task, count: int, sample: Callable[[int], Awaitable[SampleT]]
) -> tuple[int, SampleT]:
    """Takes `count` samples, and gives the winner with its number. If all fail, the first wins."""
    if count == 1:
        return 0, await sample(0)
    samples = []
    # Each may be paid for, so all of them finish before any exception goes on.
    for outcome in await asyncio.gather(*map(sample, range(count)), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        samples.append(outcome)
    answered = [number for number, each in enumerate(samples) if each.fault is None]
    winner = answered[vote(task, [samples[n].answer for n in answered])] if answered else 0
    return winner, samples[winner]


async def read_reply(task: Task, read: Callable[[], T]) -> T:
    """Runs `read` in a thread if a caller's pattern or a formula could hold up the event loop."""
    if task.extract or task.metric in ("number", "choice"):
        return await asyncio.to_thread(read)
    return read()
