"""An input, and how like it each row of a pool is."""

from dataclasses import dataclass
from functools import cached_property

from casebook.prompting.caller_messages import NO_MESSAGES, CallerMessages
from casebook.prompting.pool import Pool
from casebook.retrieval.opinion import Opinion
from casebook.retrieval.ranker import Match
from casebook.schemas.values import Row, Vectors


@dataclass(frozen=True)
class Query:
    row: Row
    vector: Vectors | None = None
    """Its embedding. A fixed recipe needs none."""
    number: int = 0
    """Its row number, if it comes from a dataset."""
    caller: CallerMessages = NO_MESSAGES
    """What a drop-in request sent beside it."""


class Similarities:
    """Scores a pool's rows for one query, by position. Each kind is worked out once."""

    def __init__(self, pool: Pool, query: Query) -> None:
        self.pool = pool
        self.query = query

    @property
    def vector(self) -> Vectors:
        if self.query.vector is None:
            raise ValueError("this recipe needs the input's embedding")
        return self.query.vector

    @cached_property
    def by_meaning(self) -> Vectors:
        return self.pool.cosines(self.vector)

    @property
    def by_meaning_and_words(self) -> Vectors:
        return self._match.hybrid

    @property
    def by_likely_answer(self) -> Vectors:
        return self._match.learned

    @cached_property
    def opinion(self) -> Opinion:
        pool = self.pool
        opinion = self._match.opinion(pool.labels, pool.task.average)
        # A row's answer may be none of the labels that the caller stated.
        is_mixed = 0 < len(pool.listed_labels) < len(pool.labels)
        return opinion.among(pool.listed_labels) if is_mixed else opinion

    @cached_property
    def _match(self) -> Match:
        if self.pool.ranker is None:
            raise ValueError("this recipe needs the pool's ranker")
        return self.pool.ranker.match(self.pool.search_text(self.query.row), self.by_meaning)
