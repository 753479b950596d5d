"""The one way from a recipe and an input to a prompt: for scoring, serving and export."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from casebook.prompting.pool import Pool
from casebook.prompting.query import Query, Similarities
from casebook.prompting.recipe import Recipe
from casebook.prompting.wordings import Wording
from casebook.retrieval.opinion import Opinion
from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Opening, Prompt
from casebook.schemas.replies import ServedPrompt
from casebook.schemas.task import Task
from casebook.schemas.values import Subset


@dataclass(frozen=True)
class Composed:
    rows: Subset
    """The exemplars shown, as row numbers."""
    query: Query
    pool: Pool
    wording: Wording
    is_fixed: bool = False
    """Every input is shown the same exemplars."""

    @property
    def prompt(self) -> Prompt:
        """Renders the prompt. It is done on request, as a stage holds thousands of these."""
        prompt = self.pool.renderer(self.rows, self.wording)(self.query.row, self.query.caller)
        return prompt if self.is_fixed else replace(prompt, fixed=Opening())

    @property
    def task(self) -> Task:
        """The task as this prompt sets it."""
        return self.wording.task_for(self.pool.task)

    def served(self) -> ServedPrompt:
        prompt = self.prompt
        return ServedPrompt(messages=list(prompt.messages), text=prompt.text, rows=list(self.rows))


def compose(recipe: Recipe, pool: Pool, query: Query, llm: LlmSpec | None = None) -> Composed:
    """Picks an input's exemplars, and gives its prompt.

    If `llm` states its context, the least useful exemplars go until the prompt fits it.
    """
    return Composer(pool, query, llm).compose(recipe)


class Composer:
    """Composes several recipes' prompts for one input, and scores the pool for it only once."""

    def __init__(self, pool: Pool, query: Query, llm: LlmSpec | None = None) -> None:
        self.query = query
        self._pool = pool
        self._llm = llm
        self._similar = Similarities(pool, query)

    @property
    def opinion(self) -> Opinion:
        """The classifier's, which needs the pool's ranker and the input's embedding."""
        return self._similar.opinion

    def compose(self, recipe: Recipe) -> Composed:
        rows = self._fitting(recipe.picker.pick(self._similar), recipe.wording)
        ordered = rows[::-1] if recipe.order == "best-first" else rows
        is_fixed = rows == recipe.picker.fixed_rows
        return Composed(ordered, self.query, self._pool, recipe.wording, is_fixed)

    def _fitting(self, rows: Subset, wording: Wording) -> Subset:
        """Leaves out as few of the first rows as it takes for the prompt to fit."""

        def fits(dropped: int) -> bool:
            return not self._overflows(Composed(rows[dropped:], self.query, self._pool, wording))

        if not rows or fits(0):
            return rows
        return rows[bisect_left(range(len(rows)), True, lo=1, key=fits) :]

    def _overflows(self, composed: Composed) -> bool:
        llm = self._llm
        if llm is None or llm.context_tokens is None:
            return False
        prompt = composed.prompt
        return prompt.tokens + (llm.max_output_tokens or prompt.reply_tokens) > llm.context_tokens
