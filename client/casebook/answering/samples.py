"""Reads each of the model's replies to a question, and votes over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from casebook.answering.answerers import Question
from casebook.errors import Invalid
from casebook.prompting.compose import Composed
from casebook.reading.answers import extract_answer, vote
from casebook.schemas.replies import Prediction
from casebook.schemas.task import Task
from casebook.schemas.values import Notice


class Voter(Protocol):
    """One call's outcome."""

    @property
    def answer(self) -> str | None: ...

    @property
    def fault(self) -> str | None:
        """Why it has no say in the vote."""


@dataclass(frozen=True)
class Sample:
    """The outcome of one call for a new input."""

    reply: str | None = None
    answer: str | None = None
    error: Notice | None = None

    @property
    def fault(self) -> str | None:
        return self.error.code if self.error else None

    def prediction(self, question: Question) -> Prediction:
        if self.error:
            return question.failed(self.error, self.reply)
        return question.answered(self.answer, self.reply)


def read_sample(asked: Composed, reply: str) -> Sample:
    try:
        return Sample(reply, extract_answer(asked.task, reply, asked.query.row))
    except Invalid as error:
        return Sample(reply, error=Notice(code=error.code, message=error.message))


def winner(task: Task, samples: Sequence[Voter]) -> int:
    """The position of the sample that wins the vote. If all failed, the first does."""
    answered = [number for number, each in enumerate(samples) if each.fault is None]
    return answered[vote(task, [samples[n].answer for n in answered])] if answered else 0
