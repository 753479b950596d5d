"""What a job found."""

from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from casebook.errors import Invalid
from casebook.schemas.cascade import CASCADE, CLASSIFIER, Cascade, HeldOutCascade, Join
from casebook.schemas.llm import Role
from casebook.schemas.recipe import RankedRecipe
from casebook.schemas.task import Average
from casebook.schemas.values import Interval, Notice, Row, Value

Baseline = Literal["zero_shot", "random", "knn_pool", "current"]
Outcome = Literal["ahead", "level", "unclear", "behind"]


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
    recipe: Literal["classifier"] | None = None
    """Null if these are the scores of the result's `recipe`, as in all but an evaluation of the
    classifier."""
    score: float
    interval: Interval
    """Wilson's 95% interval, with continuity correction."""
    recall: dict[str, float] = Field(default_factory=dict)
    """The score on the rows of each label."""
    fields: dict[str, float] = Field(default_factory=dict)
    """Under `json`: the score of each field, on the rows whose answer has it."""
    prompt_tokens: float | None = None
    """The mean length of its prompts."""
    cost_per_1000: float | None = None
    """Of answering 1,000 inputs. Null if the model's price is unknown."""
    failures: dict[str, int] = Field(default_factory=dict)
    """By cause, the rows that scored 0 because their call failed, and would fail again."""


class Comparison(Value):
    score: float
    gain: float
    """The chosen prompt's score minus this baseline's, on the same rows."""
    interval: Interval
    """The gain's 95% interval, by Bonett and Price's method for paired proportions."""
    prompt_tokens: float | None = None
    """The mean length of its prompts."""
    failures: dict[str, int] = Field(default_factory=dict)
    recipe: str | None = None
    """The id of the job's recipe that this baseline is, if it is one."""
    is_served: bool = False
    """This baseline is the chosen prompt itself."""


class Advice(Value):
    """The chosen prompt against every prompt that can be had without a search."""

    outcome: Outcome
    """By its gains' intervals: `ahead` if all are above zero, `behind` if any is below, `level` if
    all rule out a loss of 5 points, and otherwise `unclear`. A prompt that is no better than the
    commonest answer is at best `unclear`."""
    rival: Baseline
    """The strongest of those that decide the outcome."""
    gain: float
    interval: Interval


class ComparedPredictions(Value):
    """What two jobs' predictions score on the same rows: each one's cascade, if it has one."""

    score: float
    against: float
    """The score of the job in `against`."""
    gain: float
    interval: Interval
    outcome: Outcome


class Classifier(Value):
    """The classifier that was fitted on the pool's labels. It needs no model call."""

    score: float
    gain: float | None = None
    """Its score minus the chosen prompt's, on the same rows. Null in an earlier release's job."""
    gain_interval: Interval | None = None


class Earlier(Value):
    """The held-out score of the job that an evaluation evaluates."""

    score: float
    change: float
    """The evaluation's score minus that one."""
    interval: Interval
    """The change's 95% interval, by Newcombe's method for scores on different rows."""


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
    """Those that every prompt was scored on."""
    unscored: int = 0
    """The other held-out rows, which an outage left without a score."""
    average: Average = "rows"
    """As in the task."""
    looks: int = 1
    """How many jobs, each continuing another, have been scored on these rows. The intervals widen
    with it."""
    selected: Selected
    baselines: dict[Baseline, Comparison]
    advice: Advice | None
    """Null if under 90% of the rows were scored, and in an evaluation without `against`."""
    commonest_answer: float | None = None
    """The score of always giving the commonest answer."""
    earlier: Earlier | None = None
    """Only in an evaluation, if its recipe had a held-out score."""
    earlier_cascade: Earlier | None = None
    """The same for its cascade."""
    classifier: Classifier | None = None
    """Only where the answers are labels."""
    cascade: HeldOutCascade | None = None
    """Only if there is one."""
    predictions: ComparedPredictions | None = None
    """Only in an evaluation with `against`, if either job predicts by a cascade. The advice is
    then the worse of this comparison and that of the prompts."""
    rows_needed: int | None = None
    """If these rows cannot tell it from the advice's rival: about how many would settle it."""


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


class ModelScore(Value):
    """One of the models that an evaluation compares. All were sent the same prompts."""

    model: str
    role: Role
    """Where it is in the job's spec."""
    rows: int
    """Those that it was scored on."""
    score: float | None
    """Null if under 90% of the rows were scored."""
    score_interval: Interval | None
    gain: float | None
    """Its score minus the first model's, on the same rows. Null if either has no score."""
    interval: Interval | None
    """The gain's 95% interval."""
    cost_per_1000: float | None
    """Of answering 1,000 inputs, without any judge. Null if its price is unknown."""
    median_seconds: float | None
    """From sending a request to having its reply."""
    failures: dict[str, int] = Field(default_factory=dict)
    """By cause, the rows that scored 0 because their call failed, and would fail again."""
    error: Notice | None = None
    """Why it was not sent every row."""


class ExemplarEffect(Value):
    row: int
    effect: float
    """The search's estimate of what this exemplar adds to a subset's score."""


class Result(Value):
    subsets: list[RankedSubset]
    """The search's best. Empty if the job named a pool generator or `zero-shot`."""
    recipe: RankedRecipe
    """The best prompt by itself."""
    recipes: list[RankedRecipe]
    """Every recipe that was considered, best first."""
    cascade: Cascade | None = None
    """What answers new inputs, unless it is null because it is not expected to help."""
    why_no_cascade: str | None = None
    """The reason, if it is null."""
    joins: SkipJsonSchema[dict[str, Join]] = Field(
        default_factory=dict, exclude_if=lambda joins: not joins
    )
    """By recipe, as fitted on the replies of the model that serves. Stored, and not shown."""
    holdout: Holdout | None = None
    models: list[ModelScore] = Field(default_factory=list)
    """In an evaluation with `compare`: the job's own model, then each of the others once."""
    effects: list[ExemplarEffect] = Field(default_factory=list)
    """The exemplars that helped and hurt most, best first."""
    suspect_rows: list[int] = Field(default_factory=list)
    """Pool rows whose label the other rows speak against, most doubtful first."""
    suggested_labels: list[str] = Field(default_factory=list)
    """For each of those, the label that the other rows speak for. Earlier releases kept none."""

    def recipe_by_id(self, recipe_id: str | None) -> RankedRecipe:
        """A prompt's recipe: by default the best, and for `cascade` the one that it asks with."""
        if recipe_id == CLASSIFIER:
            message = "The recipe `classifier` has no prompt: it answers with no model."
            raise Invalid("no_prompt", f"{message} Use it for predictions.", "recipe")
        if recipe_id == CASCADE:
            recipe_id = self.required_cascade().recipe
        by_id = {each.id: each for each in self.recipes}
        if recipe_id is not None and recipe_id not in by_id:
            message = f"This job has no recipe {recipe_id!r}. It has {', '.join(by_id)}."
            raise Invalid("unknown_recipe", message, "recipe")
        return by_id[recipe_id] if recipe_id else self.recipe

    def required_cascade(self) -> Cascade:
        if self.cascade is None:
            why = self.why_no_cascade or "An earlier release chose its recipe, and fitted none."
            raise Invalid("no_cascade", f"This job has no cascade. {why}", "recipe")
        return self.cascade
