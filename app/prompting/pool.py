"""A job's pool, and the exemplars that an input gets from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.domain.llm import LlmSpec
from app.domain.result import Routing
from app.domain.task import Task
from app.domain.values import Row, Subset, Vectors
from app.prompting.generators import pick
from app.prompting.render import render


@dataclass(frozen=True)
class Pool:
    """Callers speak of row numbers. Strategies and generators speak of positions in the pool."""

    rows: Sequence[Row]
    """The whole dataset, by row number."""
    numbers: NDArray[np.intp]
    """The row number at each position, ascending."""
    vectors: Vectors

    def positions(self, subset: Sequence[int]) -> Subset:
        return tuple(np.searchsorted(self.numbers, subset).tolist())

    def row_numbers(self, positions: Sequence[int]) -> Subset:
        return tuple(self.numbers[list(positions)].tolist())

    def exemplars(self, subset: Sequence[int]) -> list[Row]:
        return [self.rows[number] for number in subset]

    def route(
        self, routing: Routing, ranked: Sequence[Sequence[int]], query: Vectors, shots: int
    ) -> Subset:
        subsets = [self.positions(subset) for subset in ranked]
        return self.row_numbers(pick(routing, subsets, self.vectors, query, shots))


def surplus(task: Task, llm: LlmSpec, exemplars: Sequence[Row], query: Row) -> int:
    """How many leading exemplars, the least like the query, must go for the prompt to fit."""
    if llm.context_tokens is None:
        return 0
    for dropped in range(len(exemplars)):
        prompt = render(task, exemplars[dropped:], query)
        reply_tokens = llm.max_output_tokens or prompt.reply_tokens
        if prompt.tokens + reply_tokens <= llm.context_tokens:
            return dropped
    return len(exemplars)
