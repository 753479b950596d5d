"""Estimates how long a job's prompts are and what its calls cost, from a sample of its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from app.scoring.judge import judge_prompt
from app.scoring.working import with_working
from casebook.prompting.fields import answer_text
from casebook.prompting.lookup import as_text, field_value
from casebook.prompting.wordings import TASK_INSTRUCTION, Wording
from casebook.schemas.job import Spend
from casebook.schemas.llm import FREE, LlmSpec, Role
from casebook.schemas.prompt import Prompt, estimate_tokens
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SAMPLE = 64
_GRADE_TOKENS = 2
_WORKING_TOKENS = 150
"""A guess at the length of working that is still to be written."""


def sample_of(rows: Sequence[Row], numbers: Sequence[int]) -> list[Row]:
    """A few of the numbered rows, evenly spaced."""
    return [rows[number] for number in numbers[:: len(numbers) // _SAMPLE + 1]]


@dataclass(frozen=True)
class Estimator:
    """Estimates a job's prompts and calls.

    Nothing is embedded yet, so exemplars at random stand in for retrieved ones.
    """

    task: Task
    rows: Sequence[Row]
    pool: Sequence[int]
    """The numbers of the `rows` that may be exemplars."""
    queries: Sequence[Row]
    seed: int

    def prompts(
        self,
        shots: int,
        subsets: Sequence[Sequence[int]] = (),
        wording: Wording = TASK_INSTRUCTION,
    ) -> list[Prompt]:
        """Builds a prompt for each query.

        They show the `subsets` in turn, unless those are too short.
        """
        rng, pool, prompts = np.random.default_rng(self.seed), self.pool, []
        shows_subsets = shots <= max(map(len, subsets), default=-1)
        for number, query in enumerate(self.queries):
            if shows_subsets:
                subset = subsets[number % len(subsets)]
            else:
                drawn = rng.choice(len(pool), min(shots, len(pool)), replace=False)
                subset = [pool[position] for position in drawn]
            shown = {row: self.rows[row] for row in subset}
            if self.task.rationales:
                stand_in = dict.fromkeys(subset, "(the teacher's working)")
                shown = with_working(self.task, shown, stand_in)
            prompts.append(wording.renderer(self.task, list(shown.values()))(query))
        return prompts

    def prompt_tokens(
        self,
        shots: int,
        subsets: Sequence[Sequence[int]] = (),
        wording: Wording = TASK_INSTRUCTION,
    ) -> float:
        tokens = fmean(prompt.tokens for prompt in self.prompts(shots, subsets, wording))
        return tokens + shots * self._working_tokens

    def call(self, llm: LlmSpec, prompt_tokens: float) -> Spend:
        """Estimates one call. Replies are taken to be as long as the rows' own answers."""
        task = self.task
        replies = (
            as_text(field_value(row, task.rationale_field)) + answer_text(task, row)
            for row in self.queries
        )
        reply_tokens = 1 + fmean(map(estimate_tokens, replies)) + self._working_tokens
        return _call(llm, prompt_tokens, reply_tokens)

    def grade(self, llms: Mapping[Role, LlmSpec]) -> Spend:
        """The judge's call, if the task has one."""
        task = self.task
        if task.metric != "judge":
            return Spend()
        read = fmean(judge_prompt(task, row, answer_text(task, row)).tokens for row in self.queries)
        return _call(llms.get("judge_llm", llms["llm"]), read, _GRADE_TOKENS)

    @property
    def _working_tokens(self) -> int:
        return _WORKING_TOKENS if self.task.rationales else 0


def _call(llm: LlmSpec, prompt_tokens: float, completion_tokens: float) -> Spend:
    read, written = round(prompt_tokens), round(completion_tokens)
    cost = (llm.price or FREE).cost(read, written)
    return Spend(calls=1, prompt_tokens=read, completion_tokens=written, cost=cost)
