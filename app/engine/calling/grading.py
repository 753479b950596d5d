"""Graders turn a model's replies into a score: by a local metric, or by asking a judge."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from app.domain.errors import Invalid
from app.domain.prompt import Prompt
from app.domain.task import Task
from app.domain.values import Notice, Row
from app.engine.calling.stop_signal import Stop, StopSignal
from app.prompting.answers import extract_answer
from app.prompting.judge import judge_prompt, read_grade
from app.prompting.metrics import score
from app.store.calls import CallResult

Reading = dict[str, Any]
"""The fields of a `Call` that follow from its reply."""
Read = Callable[[str], Awaitable[Reading]]
AskJudge = Callable[[Prompt, Read], Awaitable[CallResult]]
"""Pays for the judge's reply, unless it is stored."""


class Grader(Protocol):
    async def read(self, row: Row, reply: str) -> Reading:
        """What is stored with one reply."""

    async def grade(self, row: Row, voted: CallResult, ask_judge: AskJudge) -> CallResult:
        """The row's score, given the reply that won the vote."""


def grader_for(task: Task, signal: StopSignal) -> Grader:
    return (JudgeGrader if task.metric == "judge" else MetricGrader)(task, signal)


class MetricGrader:
    def __init__(self, task: Task, signal: StopSignal) -> None:
        self._task = task
        self._signal = signal
        self._slow_pattern: Notice | None = None

    async def read(self, row: Row, reply: str) -> Reading:
        if self._slow_pattern:
            return {"error": self._slow_pattern}
        try:
            # On the event loop, a slow pattern or formula would hold up the lease's heartbeat.
            if self._task.extract or self._task.metric in ("number", "choice"):
                return await asyncio.to_thread(self._read, row, reply)
            return self._read(row, reply)
        except Invalid as error:
            self._slow_pattern = Notice(code=error.code, message=error.message)
            self._signal.send(Stop("failed", self._slow_pattern))
            return {"error": self._slow_pattern}

    async def grade(self, row: Row, voted: CallResult, ask_judge: AskJudge) -> CallResult:
        return voted

    def _read(self, row: Row, reply: str) -> Reading:
        answer = extract_answer(self._task, reply, row)
        return {"answer": answer, "score": self._score(row, answer)}

    def _score(self, row: Row, answer: str | None) -> float | None:
        return score(self._task, answer, row)


class JudgeGrader(MetricGrader):
    async def grade(self, row: Row, voted: CallResult, ask_judge: AskJudge) -> CallResult:
        if voted.answer is None:
            return voted
        graded = await ask_judge(judge_prompt(self._task, row, voted.answer), _read_grade)
        return voted._replace(score=graded.score, fault=graded.fault)

    def _score(self, row: Row, answer: str | None) -> float | None:
        return 0.0 if answer is None else None


async def _read_grade(reply: str) -> Reading:
    if (grade := read_grade(reply)) is not None:
        return {"score": grade}
    message = f"The judge gave no grade: {reply[:200]!r}"
    return {"error": Notice(code="unreadable_grade", message=message)}
