"""The parts of a job's request: its search, budget, scorer and webhook."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, StrictInt

from casebook.schemas import limits
from casebook.schemas.llm import Name
from casebook.schemas.recipe import GeneratorName, OwnPrompt
from casebook.schemas.task import Text
from casebook.schemas.values import Value

StrategyName = Literal["case", "case-paper", "halving"]
RowNumbers = Annotated[list[StrictInt], Field(min_length=1, max_length=limits.SHOTS)]
RowCount = Annotated[StrictInt, Field(ge=0, le=limits.SCORED_ROWS)]
USUAL_SHOTS = 5
ROW_SOURCES = ("dataset", "validation", "holdout")


def _has_examples(counts: list[int]) -> list[int]:
    if not any(counts):
        raise ValueError("Give a count above 0 too. For no examples, use the generator zero-shot")
    return counts


ShotCounts = Annotated[
    list[Annotated[StrictInt, Field(ge=0, le=limits.SHOTS)]],
    Field(min_length=1, max_length=limits.SHOT_COUNTS),
    AfterValidator(_has_examples),
]


class SearchSpec(Value):
    strategy: StrategyName = "case"
    shots: Annotated[int, Field(ge=1, le=limits.SHOTS)] | ShotCounts = USUAL_SHOTS
    """Exactly this many exemplars, or a list of counts to choose among. Left out, up to 5."""
    top_m: Annotated[int, Field(ge=1, le=limits.TOP_M)] = 5
    """Subsets to keep."""
    challengers: Annotated[int, Field(ge=1, le=limits.TOP_M)] = 5
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    epsilon: Annotated[float, Field(ge=0, le=1000)] | None = None
    """The gap index at which the search stops. By default 0 for `case`, 0.11 for `case-paper`."""
    width: Literal["paired", "printed"] = "paired"
    """For `case-paper`: the confidence width of its authors' code, or the one in their paper."""
    generator: GeneratorName | Literal["auto"] = "auto"
    """How a prompt's exemplars are picked for an input. `auto` races all but `mmr`."""
    max_prompt_tokens: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    """No recipe whose mean prompt is longer is chosen."""
    max_loss: Annotated[float, Field(ge=0, le=1)] = 0.005
    """The score that the cascade may give up to skip calls."""
    candidates: (
        Annotated[
            list[RowNumbers], Field(min_length=1, max_length=limits.CANDIDATES, fail_fast=True)
        ]
        | None
    ) = None
    """Search only these subsets: lists of row numbers, in prompt order."""
    current: RowNumbers | OwnPrompt | None = None
    """The prompt in use today: a subset, or your own messages. It is one of the baselines."""
    instructions: Annotated[list[Text], Field(max_length=limits.INSTRUCTIONS)] = Field(
        default_factory=list
    )
    """Other instructions to race beside `task.instruction`."""
    exclude: Annotated[list[StrictInt], Field(max_length=limits.DATASET_ROWS, fail_fast=True)] = (
        Field(default_factory=list)
    )
    """Rows that may not be exemplars, such as an earlier result's `suspect_rows`."""

    @property
    def current_rows(self) -> list[int] | None:
        return self.current if isinstance(self.current, list) else None

    @property
    def named_rows(self) -> set[int]:
        return {row for rows in [*(self.candidates or ()), self.current_rows or ()] for row in rows}

    @property
    def own_prompt(self) -> OwnPrompt | None:
        return self.current if isinstance(self.current, OwnPrompt) else None

    @property
    def subset_size(self) -> int:
        """The shots of the searched subsets and of the baselines: of a list, the nearest to 5."""
        counts = [self.shots] if isinstance(self.shots, int) else self.shots
        return min(filter(None, counts), key=lambda count: (abs(count - USUAL_SHOTS), count))

    @property
    def most_shots(self) -> int:
        return self.shots if isinstance(self.shots, int) else max(self.shots)


class Budget(Value):
    max_calls: Annotated[int, Field(ge=1, le=limits.JOB_CALLS)] = 1000
    """A hard cap on every call of the job that could be billed."""
    max_tokens: Annotated[int, Field(ge=1, le=10**12)] | None = None
    """Prompt and completion tokens together. A call is sent only if its worst case fits."""
    max_cost: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """At each model's `price`. A call is sent only if its worst case fits."""


class BacklogBudget(Budget):
    max_calls: Annotated[int, Field(ge=1, le=limits.BACKLOG_CALLS)] = 1000
    """A hard cap on every call that could be billed. Only a `predict` job may have over 100,000.
    If a new one states none, it gets enough for all of its rows."""


class ScorerSpec(Value):
    """The caller's own scorer. It is sent `{"row", "reply", "answer"}`, and answers `{"score"}`."""

    url: Annotated[str, Field(max_length=2000)]
    headers: dict[Name, SecretStr] = Field(default_factory=dict, max_length=50)
    """Sent with every request. Secret, like a model's key."""
    concurrency: Annotated[int, Field(ge=1, le=limits.CONCURRENCY)] = 8
    timeout: Annotated[float, Field(gt=0, le=3600)] = 30
    """Seconds that scoring one reply may take."""


class WebhookSpec(Value):
    """Told when the job ends or pauses, as Standard Webhooks specifies."""

    url: Annotated[str, Field(max_length=2000)]
    secret: Annotated[SecretStr, Field(max_length=1000)] | None = None
    """Required. `whsec_` and a key in base64, which signs each message. Never shown again."""
    headers: dict[Name, SecretStr] = Field(default_factory=dict, max_length=50)
    """Sent with every message. Secret too."""
