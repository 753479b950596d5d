"""Scorers turn a model's replies into a score: by a metric, a judge or the caller's scorer."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from app.answering.answers import read_reply
from app.engine.calling.stop_signal import Stop, StopSignal
from app.models.language_model import CallFailed, Fault
from app.models.remote_scorer import ScorerClient
from app.models.retry import with_retries
from app.scoring.judge import judge_prompt, read_grade
from app.scoring.metrics import score
from app.store.calls import CallResult
from casebook.errors import Invalid
from casebook.prompting.expected import gold
from casebook.reading.answers import extract_answer
from casebook.reading.cleaning import clean_reply
from casebook.reading.replies import code_in
from casebook.schemas.job import JobSpec
from casebook.schemas.prompt import Prompt
from casebook.schemas.task import Task
from casebook.schemas.values import Notice, Row

_SCORER_FAILED = "scorer_failed"

Reading = dict[str, Any]
"""The fields of a `Call` that follow from its reply."""
Read = Callable[[str], Awaitable[Reading]]


def failed(why: Notice, *, is_outage: bool = False) -> Reading:
    """The reading of a failed call. It is a wrong answer, unless an outage leaves it no score."""
    return {"error": why, "score": None if is_outage else 0.0}


@dataclass(frozen=True)
class Voted:
    """The reply that won the vote on a row, and the ways to a grade for it."""

    row: Row
    result: CallResult
    reply: Callable[[], Awaitable[str]]
    """Reads its text from the store."""
    ask_judge: Callable[[Prompt, Read], Awaitable[CallResult]]
    """Pays for the judge's reply, unless it is stored."""
    keep_grade: Callable[[Callable[[], Awaitable[Reading]]], Awaitable[CallResult]]
    """Gets and stores a grade that costs no call, unless it is stored."""


class Scorer(Protocol):
    async def read(self, task: Task, row: Row, reply: str) -> Reading:
        """What is stored with one reply. `task` is the one that its prompt set."""

    async def score(self, voted: Voted) -> CallResult:
        """The row's score."""


def scorer_for(
    spec: JobSpec,
    signal: StopSignal,
    client: ScorerClient | None,
    backoff: float,
    any_row: Callable[[], Row],
) -> Scorer:
    task = spec.task
    if not spec.is_scored:
        return AnswerReader(task, signal)
    if client:
        return RemoteScorer(task, signal, client, backoff, any_row)
    return (JudgeScorer if task.metric == "judge" else MetricScorer)(task, signal)


class MetricScorer:
    def __init__(self, task: Task, signal: StopSignal) -> None:
        self._task = task
        self._signal = signal
        self._slow_pattern: Notice | None = None

    async def read(self, task: Task, row: Row, reply: str) -> Reading:
        if self._slow_pattern:
            return {"error": self._slow_pattern}
        try:
            return await read_reply(task, partial(self._read, task, row, reply))
        except Invalid as error:
            self._slow_pattern = Notice(code=error.code, message=error.message)
            self._signal.send(Stop("failed", self._slow_pattern))
            return {"error": self._slow_pattern}

    async def score(self, voted: Voted) -> CallResult:
        return voted.result

    def _read(self, task: Task, row: Row, reply: str) -> Reading:
        answer = extract_answer(task, reply, row)
        return {"answer": answer, "score": self._score_at_once(row, answer)}

    def _score_at_once(self, row: Row, answer: str | None) -> float | None:
        return score(self._task, answer, row)


class AnswerReader(MetricScorer):
    """For rows that have no answers. It reads each reply's answer, and gives it no score."""

    def _score_at_once(self, row: Row, answer: str | None) -> float | None:
        return None


class JudgeScorer(MetricScorer):
    async def score(self, voted: Voted) -> CallResult:
        if (answer := voted.result.answer) is None:
            return voted.result
        graded = await voted.ask_judge(judge_prompt(self._task, voted.row, answer), _read_grade)
        return voted.result._replace(score=graded.score, fault=graded.fault)

    def _score_at_once(self, row: Row, answer: str | None) -> float | None:
        return 0.0 if answer is None else None


class RemoteScorer(MetricScorer):
    def __init__(
        self,
        task: Task,
        signal: StopSignal,
        client: ScorerClient,
        backoff: float,
        any_row: Callable[[], Row],
    ) -> None:
        super().__init__(task, signal)
        self._client = client
        self._backoff = backoff
        self._any_row = any_row
        self._slots = asyncio.Semaphore(client.spec.concurrency)

    async def score(self, voted: Voted) -> CallResult:
        graded = await voted.keep_grade(partial(self._ask, voted))
        return voted.result._replace(score=graded.score, fault=graded.fault)

    async def _ask(self, voted: Voted) -> Reading:
        """Gets a reply's grade from the caller's scorer.

        A failure is this reply's alone if the scorer can grade a pool row's own answer. If it
        cannot, the job pauses with nothing stored, and so grades the reply when resumed.
        """
        async with self._slots:
            try:
                reply = clean_reply(await voted.reply())
                return {"score": await self._send(voted.row, reply, voted.result.answer)}
            except CallFailed as failure:
                why = Notice(code=_SCORER_FAILED, message=failure.message)
                is_outage = failure.fault is Fault.UNAVAILABLE
            try:
                right = gold(self._task, row := self._any_row())
                await self._send(row, right, code_in(right))
            except CallFailed:
                message = f"{why.message} The model's replies are kept. Fix it, and resume the job."
                stop = Stop("paused", Notice(code=_SCORER_FAILED, message=message))
                raise self._signal.send(stop) from None
            return failed(why, is_outage=is_outage)

    async def _send(self, row: Row, reply: str, answer: str | None) -> float:
        self._signal.check()
        attempt = partial(self._client.score, row, reply, answer)
        return await with_retries(attempt, self._backoff, sleep=self._signal.sleep)

    def _score_at_once(self, row: Row, answer: str | None) -> float | None:
        return None


async def _read_grade(reply: str) -> Reading:
    if (grade := read_grade(reply)) is not None:
        return {"score": grade}
    message = f"The judge gave no grade: {reply[:200]!r}"
    return failed(Notice(code="unreadable_grade", message=message))
