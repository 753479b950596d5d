"""Hosted models' recorded answers to label tasks, and a mock model that replays them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tests.support.mock_llm import MockLlm, Request, Response, error

JOB_ROWS, JOB_ROWS_IF_FEW, FEW_ROWS = 700, 500, 1100
_MOST_AFTER_INPUT = 40
"""Characters, such as those of `Output:`."""


@dataclass(frozen=True)
class Recording:
    """A JSON Lines file. A row has a `text`, its right `label`, and the answer of the `model`."""

    name: str
    known: list[dict]
    """The first rows, which a job is given."""
    test: list[dict]

    @classmethod
    def read(cls, file: Path) -> Self:
        rows = [json.loads(line) for line in file.read_bytes().splitlines()]
        count = JOB_ROWS_IF_FEW if len(rows) < FEW_ROWS else JOB_ROWS
        return cls(file.stem, rows[:count], rows[count:])

    def right(self, answers: Sequence[str | None]) -> list[float]:
        """For each test row, 1 if its answer is right."""
        return [float(each == row["label"]) for each, row in zip(answers, self.test, strict=True)]

    @property
    def model_answers(self) -> list[str]:
        return [row["model"] for row in self.test]


class Replay(MockLlm):
    """Gives the recorded answer to the input that a prompt ends with, whatever its examples."""

    def __init__(self, rows: Sequence[dict]) -> None:
        super().__init__(self._reply)
        self._answers = {row["text"].strip(): row["model"] for row in rows}

    def _reply(self, request: Request) -> str | Response:
        turn = request.turns[-1].strip()
        if turn in self._answers:
            return self._answers[turn]
        ending = (t for t in self._answers if t in turn[-len(t) - _MOST_AFTER_INPUT :])
        # One input may be the end of another.
        text = max(ending, key=lambda each: (turn.rindex(each) + len(each), len(each)), default="")
        return self._answers[text] if text else error(400, "No answer is recorded for this input.")
