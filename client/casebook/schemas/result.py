"""What a job found."""

from typing import Literal

from pydantic import Field

from casebook.errors import Invalid
from casebook.schemas.recipe import RankedRecipe
from casebook.schemas.values import Interval, Row, Value

Baseline = Literal["zero_shot", "random", "knn_pool", "current"]


class RankedSubset(Value):
    rank: int
    """1 is the best."""
    rows: list[int]
    """Row numbers in the dataset, in prompt order."""
    exemplars: list[Row]
    score: float
    """The mean on the rows it was chosen on, so it is too high. Quote the holdout instead."""
    interval: Interval
    scored_on: int


class Selected(Value):
    score: float
    interval: Interval
    """Wilson's 95% interval, with continuity correction."""
    recall: dict[str, float] = Field(default_factory=dict)
    """The score on the rows of each label."""
    fields: dict[str, float] = Field(default_factory=dict)
    """Under `json`: the score of each field, on the rows whose answer has it."""
    prompt_tokens: float | None = None
    """The mean length of its prompts."""


class Comparison(Value):
    score: float
    gain: float
    """The chosen prompt's score minus this baseline's, on the same rows."""
    interval: Interval
    """The gain's 95% interval, by Bonett and Price's method for paired proportions."""
    prompt_tokens: float | None = None
    """The mean length of its prompts."""


class Advice(Value):
    """The chosen prompt against every prompt that can be had without a search."""

    outcome: Literal["ahead", "level", "behind"]
    """`ahead` if its gain's interval is above zero against all, `behind` if below against any."""
    rival: Baseline
    """The strongest of those that decide the outcome."""
    gain: float
    interval: Interval


class Classifier(Value):
    """The classifier that was fitted on the pool's labels. It needs no model call."""

    score: float


class Mistake(Value):
    """A holdout row that the chosen prompt got wrong. Its reply is among the job's calls."""

    row: int
    subset: list[int]


class Confusion(Value):
    expected: str
    answer: str | None
    """Null if no label could be read from the reply."""
    rows: int


class HoldoutScores(Value):
    """The chosen prompt beside the baselines, on rows that no choice was made on."""

    rows: int
    selected: Selected
    baselines: dict[Baseline, Comparison]
    advice: Advice | None
    """Null in an evaluation without `against`, which has no baseline."""
    classifier: Classifier | None = None
    """Only where the answers are labels."""
    rows_needed: int | None = None
    """If the rows cannot tell it from the advice's rival: about how many would."""


class Holdout(HoldoutScores):
    """The held-out scores, what they mean, and what went wrong."""

    summary: str
    """The advice in words."""
    mistakes: list[Mistake] = Field(default_factory=list)
    """The first 50. The report has them all."""
    wrong: int | None = None
    """How many rows the chosen prompt got wrong."""
    confusions: list[Confusion] = Field(default_factory=list)
    """Where the answers are labels: the ten commonest mistakes."""


class ExemplarEffect(Value):
    row: int
    effect: float
    """The search's estimate of what this exemplar adds to a subset's score."""


class Result(Value):
    subsets: list[RankedSubset]
    """The search's best. Empty if the job named a pool generator or `zero-shot`."""
    recipe: RankedRecipe
    """The one that is served."""
    recipes: list[RankedRecipe]
    """Every recipe that was considered, best first."""
    holdout: Holdout | None = None
    effects: list[ExemplarEffect] = Field(default_factory=list)
    """The exemplars that helped and hurt most, best first."""
    suspect_rows: list[int] = Field(default_factory=list)
    """Pool rows whose label the other rows speak against, most doubtful first."""

    def recipe_by_id(self, recipe_id: str | None) -> RankedRecipe:
        """By default, the one that is served."""
        by_id = {each.id: each for each in self.recipes}
        if recipe_id is not None and recipe_id not in by_id:
            message = f"This job has no recipe {recipe_id!r}. It has {', '.join(by_id)}."
            raise Invalid("unknown_recipe", message, "recipe")
        return by_id[recipe_id] if recipe_id else self.recipe
