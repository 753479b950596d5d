"""What a job found."""

from typing import Literal

from pydantic import Field

from app.domain.spec import GeneratorName
from app.domain.values import Interval, Row, Value

Baseline = Literal["zero_shot", "random", "knn_pool", "current"]


class Routing(Value):
    """How exemplars are picked for an input."""

    generator: GeneratorName = "best"
    subsets: int = 1
    """How many of the top subsets `knn` and `mmr` pick from."""


class GeneratorTrial(Routing):
    """How one routing did on validation rows that the search did not use."""

    score: float
    scored_on: int


class RankedSubset(Value):
    rank: int
    """1 is the best."""
    rows: list[int]
    """Row numbers in the dataset, in prompt order."""
    exemplars: list[Row]
    score: float
    """The mean on the rows it was chosen on, so it flatters. Quote the holdout instead."""
    interval: Interval
    scored_on: int


class Selected(Value):
    score: float
    interval: Interval
    """Wilson's 95% interval, with continuity correction."""
    recall: dict[str, float] = Field(default_factory=dict)
    """The score on the rows of each label."""


class Comparison(Value):
    score: float
    gain: float
    """The chosen prompt's score minus this baseline's, on the same rows."""
    interval: Interval
    """The gain's 95% interval, by Bonett and Price's method for paired proportions."""


class Mistake(Value):
    """A holdout row that the chosen prompt got wrong. Its reply is among the job's calls."""

    row: int
    subset: list[int]


class Holdout(Value):
    """The chosen prompt beside the baselines, on rows that no choice was made on."""

    rows: int
    selected: Selected
    baselines: dict[Baseline, Comparison]
    verdict: Literal["better", "worse", "inconclusive"]
    against: Baseline
    rows_needed: int | None = None
    """If inconclusive: about how many holdout rows would tell a gain of this size from zero."""
    summary: str
    """The verdict in words."""
    mistakes: list[Mistake] = Field(default_factory=list)
    """The first 50."""


class ExemplarEffect(Value):
    row: int
    effect: float
    """The search's estimate of what this exemplar adds to a subset's score."""


class Result(Value):
    subsets: list[RankedSubset]
    generator: GeneratorName
    routed_subsets: int
    """How many of the top subsets `knn` and `mmr` pick from."""
    generator_trials: list[GeneratorTrial] = Field(default_factory=list)
    """What `generator: auto` compared."""
    holdout: Holdout | None = None
    effects: list[ExemplarEffect] = Field(default_factory=list)
    """The exemplars that helped and hurt most, best first."""

    @property
    def routing(self) -> Routing:
        return Routing(generator=self.generator, subsets=self.routed_subsets)
