"""A job as the caller asks for it."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, StrictInt

from casebook.schemas import limits
from casebook.schemas.llm import LlmSpec, Name, Role, by_role
from casebook.schemas.recipe import GeneratorName, OwnPrompt
from casebook.schemas.task import TaskSpec, Text
from casebook.schemas.values import Row, Value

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
    """How a prompt's exemplars are picked for an input. `auto` races them all."""
    max_prompt_tokens: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    """No recipe whose mean prompt is longer is chosen."""
    candidates: (
        Annotated[
            list[RowNumbers], Field(min_length=1, max_length=limits.CANDIDATES, fail_fast=True)
        ]
        | None
    ) = None
    """Search only these subsets: lists of row numbers, in prompt order."""
    current: RowNumbers | OwnPrompt | None = None
    """The prompt in use today: a subset, or your own messages. The verdict is against it."""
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
    def wordings(self) -> dict[str, str | OwnPrompt]:
        """By a recipe's `wording`, what takes the place of the task's instruction."""
        others = {f"instruction-{n}": text for n, text in enumerate(self.instructions, 1)}
        return {**others, **({"current": self.own_prompt} if self.own_prompt else {})}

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
    """Prompt and completion tokens together. May overshoot by the calls in flight."""
    max_cost: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """At the prices in `llm.price`. May overshoot by the calls in flight."""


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


class JobRequest(Value):
    """Only `dataset` and `llm` are required. With `continue_from` or `evaluate`, not even those."""

    name: Annotated[str, Field(max_length=200)] | None = None
    """Free text, shown and searched in lists."""
    dataset: Name | list[Row] | None = None
    """A dataset id, or the rows themselves."""
    validation: RowCount | Name | list[Row] | None = None
    """A dataset id, rows, or a count to split off the dataset. By default up to 100."""
    holdout: RowCount | Name | list[Row] | None = None
    """The same, for the rows behind the verdict. 0 skips it."""
    task: TaskSpec = TaskSpec()
    llm: LlmSpec | None = None
    target_llm: LlmSpec | None = None
    """The model for the holdout and for serving, if not `llm`."""
    judge_llm: LlmSpec | None = None
    """The model that grades replies under the `judge` metric, if not `llm`."""
    teacher_llm: LlmSpec | None = None
    """The model that writes the working under `task.rationales`, if not `llm`."""
    scorer: ScorerSpec | None = None
    """What grades replies under the `remote` metric."""
    search: SearchSpec = SearchSpec()
    budget: Budget = Budget()
    continue_from: Name | None = None
    """A finished job whose replies and checkpoint this one starts from."""
    evaluate: Name | None = None
    """A finished job or an alias. Its recipe is scored on `holdout`, and nothing is searched."""
    against: Name | None = None
    """With `evaluate`: a job or an alias to score on the same rows, as the baseline `current`."""
    against_llm: LlmSpec | None = None
    """The model for `against`. By default `target_llm` if that is given, and else its own."""
    webhook: WebhookSpec | None = None

    @property
    def llms(self) -> dict[Role, LlmSpec]:
        return by_role(self)


class NewSecrets(Value):
    api_key: Annotated[SecretStr, Field(max_length=8000)] | None = None
    headers: dict[Name, SecretStr] = Field(default_factory=dict, max_length=50)


class ResumeRequest(Value):
    """What is left out stays as it was."""

    budget: Budget = Budget()
    """For the whole job, what it has spent included."""
    llm: NewSecrets | None = None
    target_llm: NewSecrets | None = None
    judge_llm: NewSecrets | None = None
    teacher_llm: NewSecrets | None = None
    against_llm: NewSecrets | None = None
    scorer: ScorerSpec | None = None
    """The same scorer at another address. Scores that it gave before are kept."""

    @property
    def llms(self) -> dict[Role, NewSecrets]:
        return by_role(self)
