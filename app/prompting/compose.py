"""From a recipe and an input to a prompt."""

from collections.abc import Callable
from dataclasses import dataclass

from app.domain.prompt import Prompt
from app.domain.values import Row, Subset, Vectors


@dataclass(frozen=True)
class Query:
    row: Row
    vector: Vectors | None = None
    """Its embedding, for recipes that need one."""
    number: int = 0
    """Its row number, if it comes from a dataset."""


@dataclass(frozen=True)
class Composed:
    rows: Subset
    """The exemplars shown, as row numbers."""
    query: Query
    _render: Callable[[Row], Prompt]

    @property
    def prompt(self) -> Prompt:
        """Rendered on request, as a stage holds thousands of these."""
        return self._render(self.query.row)
