"""What a job found."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from casebook.errors import Invalid
from casebook.schemas.recipe import Entrant, EntrantGenerator
from casebook.schemas.values import Interval, Row, Value

Baseline = Literal["zero_shot", "random", "knn_pool", "current"]


class GeneratorTrial(Value):
    """How one entrant did in the race."""

    generator: EntrantGenerator
    subsets: int
    """How many of the top subsets `knn` and `mmr` pick from."""
    score: float
    scored_on: int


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


class Holdout(Value):
    """The chosen prompt beside the baselines, on rows that no choice was made on.

    An evaluation without `against` has no baseline, and so no `advice`, `verdict` or `against`.
    """

    rows: int
    selected: Selected
    baselines: dict[Baseline, Comparison]
    advice: Advice | None
    classifier: Classifier | None = None
    """Only where the answers are labels."""
    verdict: Literal["better", "worse", "inconclusive"] | None
    against: Baseline | None
    rows_needed: int | None = None
    """If inconclusive: about how many holdout rows would tell a gain of this size from zero."""
    summary: str
    """The advice and the verdict in words."""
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
    recipe: Entrant
    """The one that is served."""
    recipes: list[Entrant]
    """Every entrant, best first."""
    generator: EntrantGenerator
    routed_subsets: int
    """How many of the top subsets `knn` and `mmr` pick from."""
    generator_trials: list[GeneratorTrial] = Field(default_factory=list)
    """The entrants that the race scored."""
    holdout: Holdout | None = None
    effects: list[ExemplarEffect] = Field(default_factory=list)
    """The exemplars that helped and hurt most, best first."""
    suspect_rows: list[int] = Field(default_factory=list)
    """Pool rows whose label the other rows speak against, most doubtful first."""

    def entrant(self, recipe_id: str | None) -> Entrant:
        """By default, the one that is served."""
        by_id = {each.id: each for each in self.recipes}
        if recipe_id is not None and recipe_id not in by_id:
            message = f"This job has no recipe {recipe_id!r}. It has {', '.join(by_id)}."
            raise Invalid("unknown_recipe", message, "recipe")
        return by_id[recipe_id] if recipe_id else self.recipe


def serving(recipe: Entrant) -> dict[str, Any]:
    """The fields of a `Result` that say what is served."""
    return {
        "recipe": recipe,
        "generator": recipe.generator,
        "routed_subsets": len(recipe.subsets) or 1,
    }


def race_fields(entrants: Sequence[Entrant]) -> dict[str, Any]:
    """The fields of a `Result` that are read off the race, given its entrants, best first."""
    trials = [
        GeneratorTrial(
            generator=each.generator,
            subsets=len(each.subsets) or 1,
            score=each.score,
            scored_on=each.scored_on,
        )
        for each in entrants
        if each.score is not None
    ]
    return serving(entrants[0]) | {"recipes": list(entrants), "generator_trials": trials}
