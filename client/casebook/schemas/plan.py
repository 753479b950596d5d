"""What is fixed when a job is submitted: which rows play which part, and what they cost."""

from typing import Literal

from pydantic import Field

from casebook.schemas.recipe import GeneratorName
from casebook.schemas.values import Value

Split = Literal["pool", "validation", "holdout"]


class Spend(Value):
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0.0
    """At the prices given. A model with no price adds nothing."""

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            **{name: getattr(self, name) + getattr(other, name) for name in Spend.model_fields}
        )

    def __mul__(self, times: float) -> "Spend":
        return Spend(
            calls=round(self.calls * times),
            prompt_tokens=round(self.prompt_tokens * times),
            completion_tokens=round(self.completion_tokens * times),
            cost=self.cost * times,
        )


class Rates(Value):
    """The estimated spend on each unit of work."""

    pair: Spend
    """Scoring one subset on one validation row: its samples and its judge."""
    holdout_row: Spend
    """Scoring the chosen prompt and every baseline on one holdout row."""
    taught_row: Spend = Spend()
    """The teacher's working for one pool row, and its grade."""


class Plan(Value):
    """Row numbers are positions in the dataset that each part comes from."""

    pool_dataset: str
    validation_dataset: str
    holdout_dataset: str
    outside_pool: list[int]
    """The rows of the pool's dataset that may not be exemplars."""
    taught_rows: list[int] = Field(default_factory=list)
    """The pool's rows whose working the teacher has to write."""
    search_rows: list[int]
    generator_rows: list[int]
    """Validation rows that the search is not scored on, for the race."""
    holdout_rows: list[int]
    cross_fitted: bool
    """Validation rows are pool rows too. Each is scored with a pool that lacks it."""
    generators: list[GeneratorName]
    shot_counts: list[int]
    """With `generators`, what the race chooses among."""
    shots_given: bool
    """By the caller. The stored spec has a number either way."""
    opening_pairs: int | None
    """What the search scores before it must earn more. None if it needs to earn nothing."""
    screen_pairs: int
    """For the start of the race, which decides how much more the search gets."""
    generator_pairs: int
    """Kept for the end of the race, which also gets whatever the search leaves."""
    rates: Rates
    inherited_pairs: int = 0
    """What earlier jobs' searches scored, under `continue_from`."""
    search_version: int = 1
    """The state version that the search starts in, which fixes the priors of `case`."""
    digests: dict[Split, str]
    """Of all that shapes a split's replies beside the exemplars and the row."""
    embedding_model: str
    against_recipe: str | None = None
    """Of an evaluation: the entrant of `against` to score, if not the one that it serves."""

    def dataset_of(self, split: Split) -> str:
        return {
            "pool": self.pool_dataset,
            "validation": self.validation_dataset,
            "holdout": self.holdout_dataset,
        }[split]

    @property
    def race_rows(self) -> list[int]:
        """The search's rows come last, and its last first, as it used those least."""
        return self.generator_rows + self.search_rows[::-1]

    def pool_rows(self, row_count: int) -> list[int]:
        outside = set(self.outside_pool)
        return [row for row in range(row_count) if row not in outside]
