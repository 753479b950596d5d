"""The one way from a recipe and an input to a prompt: for scoring, serving and export."""

from dataclasses import dataclass, field

import numpy as np

from casebook.prompting.fields import input_text
from casebook.prompting.pool import Pool
from casebook.retrieval.picking import highest, varied
from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Prompt
from casebook.schemas.recipe import Recipe
from casebook.schemas.replies import ServedPrompt
from casebook.schemas.values import Row, Subset, Vectors

_SHORTLIST = 256
"""`mmr-pool` picks among this many nearest rows, so that it passes over the pool only once."""


@dataclass(frozen=True)
class Query:
    row: Row
    vector: Vectors | None = None
    """Its embedding. A fixed recipe needs none."""
    number: int = 0
    """Its row number, if it comes from a dataset."""


@dataclass(frozen=True)
class Composed:
    rows: Subset
    """The exemplars shown, as row numbers."""
    query: Query
    pool: Pool
    wording: str = ""

    @property
    def prompt(self) -> Prompt:
        """Rendered on request, as a stage holds thousands of these."""
        return self.pool.renderer(self.rows, self.wording)(self.query.row)

    def served(self) -> ServedPrompt:
        prompt = self.prompt
        return ServedPrompt(messages=list(prompt.messages), text=prompt.text, rows=list(self.rows))


def compose(recipe: Recipe, pool: Pool, query: Query, llm: LlmSpec | None = None) -> Composed:
    """If `llm` states its context, the least useful exemplars go until the prompt fits it."""
    return Composer(pool, query, llm).compose(recipe)


@dataclass(frozen=True)
class Composer:
    """Several recipes' prompts for one input, for which the pool is scored only once."""

    pool: Pool
    query: Query
    llm: LlmSpec | None = None
    _scored: dict[str, Vectors] = field(default_factory=dict)

    def compose(self, recipe: Recipe) -> Composed:
        rows, pool, query, llm = self._pick(recipe), self.pool, self.query, self.llm
        while rows and llm and _overflows(Composed(rows, query, pool, recipe.wording), llm):
            rows = rows[1:]
        ordered = rows[::-1] if recipe.order == "best-first" else rows
        return Composed(ordered, query, pool, recipe.wording)

    def _pick(self, recipe: Recipe) -> Subset:
        """A whole subset in its own order. Any other pick ends in its best exemplar."""
        pool, query = self.pool, self.query
        if recipe.fixed_rows is not None:
            return tuple(recipe.fixed_rows)
        if recipe.generator == "random":
            rng, size = np.random.default_rng([pool.seed, query.number]), len(pool.numbers)
            return pool.row_numbers(rng.choice(size, min(recipe.shots, size), replace=False))
        if (vector := query.vector) is None:
            raise ValueError(f"{recipe.generator} needs the input's embedding")
        if recipe.generator == "knn":
            nearness = [(pool.vectors[sorted(subset)] @ vector).mean() for subset in recipe.subsets]
            return tuple(recipe.subsets[int(np.argmax(nearness))])
        if recipe.generator == "mmr":
            rows = np.unique(np.concatenate(recipe.subsets))
            rows = rows[highest(pool.vectors[rows] @ vector, len(rows))]
        elif recipe.generator == "mmr-pool":
            rows = pool.numbers[highest(self._scores("knn-pool", vector), _SHORTLIST)]
        else:
            scores = self._scores(recipe.generator, vector)
            return pool.row_numbers(highest(scores, recipe.shots)[::-1])
        return tuple(rows[varied(pool.vectors[rows], vector, recipe.shots)][::-1].tolist())

    def _scores(self, generator: str, vector: Vectors) -> Vectors:
        pool, scored = self.pool, self._scored
        if not scored:
            scored["knn-pool"] = pool.cosines(vector)
        if generator not in scored:
            if pool.ranker is None:
                raise ValueError(f"{generator} needs a ranker")
            rank = pool.ranker.learned if generator == "learned-pool" else pool.ranker.hybrid
            scored[generator] = rank(input_text(pool.task, self.query.row), scored["knn-pool"])
        return scored[generator]


def _overflows(composed: Composed, llm: LlmSpec) -> bool:
    if llm.context_tokens is None:
        return False
    prompt = composed.prompt
    return prompt.tokens + (llm.max_output_tokens or prompt.reply_tokens) > llm.context_tokens
