"""A job's plan: which rows play which part, and what they cost. It never changes once stored.

Row numbers are positions in the dataset that each part comes from.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import Field

from app.evaluation.intervals import Measured
from app.planning.budget import Allocation, Rates, Shares, Work, allocate
from casebook.answering.answerers import ByCascade
from casebook.prompting.input_readers import Opening, StoredReader
from casebook.prompting.pickers import PICKERS, Picker
from casebook.prompting.recipe import Recipe
from casebook.prompting.wordings import StoredWording
from casebook.schemas.cascade import Cascade, Join
from casebook.schemas.job import Spend, Split, Status
from casebook.schemas.recipe import GeneratorName, RecipeSpec
from casebook.schemas.result import Result
from casebook.schemas.spec import Budget
from casebook.schemas.values import Value


class PoolPlan(Value):
    """All that building a job's prompts needs, beside its task and its recipes."""

    dataset: str
    outside: list[int]
    """The dataset's rows that may not be exemplars."""
    joining: list[int] = Field(default_factory=list)
    """Those of them that were split off to be scored on. They are served once the job succeeds."""
    unembedded: dict[str, list[int]] = Field(default_factory=dict)
    """By dataset id: the rows that play no part, and so have no embedding."""
    embedding_model: str
    embedding_revision: str | None = None
    """None for a job of an earlier release, or if the hub did not answer."""
    embedding_prompt: str | None = None
    """Goes before every text, in place of any that the model has itself."""
    reader: StoredReader = Opening()
    seed: int
    shots: int
    """Of the searched subsets, the baselines, and a generator that is named when serving."""
    wordings: list[StoredWording]
    stated_labels: list[str] = Field(default_factory=list)
    """The labels or tags that the caller gave. A revision keeps them even with no rows."""

    def rows(self, row_count: int) -> list[int]:
        outside = set(self.outside)
        return [row for row in range(row_count) if row not in outside]

    def served(self, status: Status) -> Self:
        """The pool that a job in this status serves."""
        if status != "succeeded" or not self.joining:
            return self
        return self.replace(outside=sorted(set(self.outside) - set(self.joining)), joining=[])

    def beside(self, dataset: str, unembedded: list[int]) -> Self:
        """For scoring another dataset's rows with this pool."""
        if dataset == self.dataset:
            return self
        return self.replace(unembedded=self.unembedded | {dataset: unembedded})

    def recipe(self, spec: RecipeSpec) -> Recipe:
        return Recipe.from_spec(spec, self.wordings)


class HoldoutPlan(Value):
    dataset: str
    rows: list[int]
    looks: int = 1
    """How many jobs, this one included, have had these rows through `continue_from`."""
    earlier: Measured | None = None
    """The score that the recipe had on an earlier job's holdout."""
    earlier_cascade: Measured | None = None
    groups: list[int] = Field(default_factory=list)
    """Each row's group. Empty if no two rows share one."""

    @classmethod
    def of(cls, dataset: str, rows: list[int], group_of: Mapping[int, int]) -> Self:
        groups = [group_of[row] for row in rows]
        return cls(
            dataset=dataset, rows=rows, groups=groups if len(set(groups)) < len(rows) else []
        )


class ValidationPlan(Value):
    dataset: str
    search_rows: list[int]
    unsearched_rows: list[int]
    """For the race alone, since the search's subsets flatter themselves on its own rows."""
    cross_fitted: bool
    """These are pool rows too. Each is scored with a pool that lacks it, and its relatives."""
    relatives: dict[int, list[int]] = Field(default_factory=dict)
    """For a cross-fitted row that has any: the other rows of its group, such as its near copies."""

    def withheld(self, rows: Sequence[int]) -> list[int]:
        """The pool's rows that may not be examples while these are scored."""
        if not self.cross_fitted:
            return []
        return [*rows, *(other for row in rows for other in self.relatives.get(row, ()))]

    @property
    def race_rows(self) -> list[int]:
        """The validation rows in the race's order.

        The search's rows come last, and its last first, as it used those least.
        """
        return self.unsearched_rows + self.search_rows[::-1]


class RacePlan(Value):
    """What the race chooses among."""

    generators: list[GeneratorName]
    shot_counts: list[int]
    shots_given: bool
    """By the caller. The stored spec has a number either way."""

    @property
    def pickers(self) -> list[type[Picker]]:
        return [PICKERS[generator] for generator in self.generators]


class Plan(Value):
    """What every kind of job plans."""

    pool: PoolPlan
    holdout: HoldoutPlan

    @property
    def datasets(self) -> set[str]:
        return {self.dataset_of(split) for split in get_args(Split)}

    def dataset_of(self, split: Split) -> str:
        return self.holdout.dataset if split == "holdout" else self.pool.dataset

    @abstractmethod
    def allocate(self, budget: Budget) -> Allocation:
        """Splits a budget among the job's stages. Resuming a job may change its budget."""


class OptimizePlan(Plan):
    kind: Literal["optimize"] = "optimize"
    validation: ValidationPlan
    taught_rows: list[int]
    """The pool's rows whose working the teacher has to write."""
    race: RacePlan
    rates: Rates
    shares: Shares
    inherited_trials: int = 0
    """What earlier jobs' searches scored, under `continue_from`."""

    def dataset_of(self, split: Split) -> str:
        return self.validation.dataset if split == "validation" else super().dataset_of(split)

    def allocate(self, budget: Budget) -> Allocation:
        taught, held_out = len(self.taught_rows), len(self.holdout.rows)
        return allocate(budget, self.rates, self.shares, taught, held_out)


class CascadePlan(Value):
    """A cascade to score. The result serves it only if it was fitted for the same model."""

    cascade: Cascade
    join: Join

    def answerer(self, pool: PoolPlan, result: Result) -> ByCascade:
        asks_with = pool.recipe(result.recipe_by_id(self.cascade.recipe))
        return ByCascade(asks_with, self.join, self.cascade)


class EvaluatePlan(Plan):
    kind: Literal["evaluate"] = "evaluate"
    holdout_row: Spend
    """The estimated spend on each row."""
    against_recipe: str | None
    """The id of the recipe to score, of the job that this one is against."""
    cascade: CascadePlan | None = None
    against_cascade: CascadePlan | None = None

    def allocate(self, budget: Budget) -> Allocation:
        return {"holdout": Work(self.holdout_row, len(self.holdout.rows))}


class PredictPlan(Plan):
    """It holds all that it needs of the earlier job, which may be deleted meanwhile."""

    kind: Literal["predict"] = "predict"
    backlog: str
    """The id of the dataset to answer."""
    row_count: int
    distinct_inputs: int
    each_input: Spend
    """The estimated spend on an input that the model is asked about."""
    result: Result
    """The earlier job's recipes and cascade."""
    is_own_model: bool
    """The model is the one that those were fitted for."""

    def dataset_of(self, split: Split) -> str:
        return self.backlog if split == "backlog" else super().dataset_of(split)

    def allocate(self, budget: Budget) -> Allocation:
        return {"backlog": Work(self.each_input, self.distinct_inputs)}


class RevisePlan(Plan):
    kind: Literal["revise"] = "revise"
    result: Result
    """The earlier job's recipes on the new rows. They are served once those are embedded."""

    def allocate(self, budget: Budget) -> Allocation:
        return {}


AnyPlan = Annotated[
    OptimizePlan | EvaluatePlan | PredictPlan | RevisePlan, Field(discriminator="kind")
]
