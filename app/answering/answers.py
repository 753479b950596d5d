"""Gets an input's answer: samples replies, reads each, and votes over them."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from casebook.answering.samples import Voter, winner
from casebook.prompting.compose import Composed
from casebook.reading.cut_replies import has_answered
from casebook.schemas.prompt import Prompt
from casebook.schemas.task import Task

SampleT = TypeVar("SampleT", bound=Voter)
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
    won = winner(task, samples)
    return won, samples[won]


async def read_reply(task: Task, read: Callable[[], T]) -> T:
    """Runs `read` in a thread if a caller's pattern or a formula could hold up the event loop."""
    if task.extract or task.metric in ("number", "choice"):
        return await asyncio.to_thread(read)
    return read()
