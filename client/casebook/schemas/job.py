"""A job as it is stored and shown."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from casebook.schemas import limits
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.llm import COMPARED, ROLES, LlmSpec, Role, by_role
from casebook.schemas.result import Advice
from casebook.schemas.spec import BacklogBudget, Budget, ScorerSpec, SearchSpec, WebhookSpec
from casebook.schemas.task import Task
from casebook.schemas.values import Notice, Value

Status = Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
Phase = Literal["prepare", "search", "generator", "holdout", "backlog", "done"]
Kind = Literal["optimize", "evaluate", "predict", "revise"]
Split = Literal["pool", "validation", "holdout", "backlog"]

ACTIVE: tuple[Status, ...] = ("queued", "running")
FINISHED: tuple[Status, ...] = ("succeeded", "failed", "cancelled")


class Spend(Value):
    """An amount that budgets are worked out in. Callers are shown `Totals`."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0.0
    """Of the models that have a price."""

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


class JobSpec(Value):
    """The request with every default and inference filled in, and without its secrets."""

    makes_calls: ClassVar[bool] = True
    is_scored: ClassVar[bool] = True
    """Its rows have answers, which its replies are scored against."""
    most_calls: ClassVar[int] = limits.JOB_CALLS

    kind: Kind
    name: str | None = None
    dataset: str
    """Where the exemplars come from."""
    task: Task
    llm: LlmSpec
    target_llm: LlmSpec | None = None
    judge_llm: LlmSpec | None = None
    scorer: ScorerSpec | None = None
    budget: Budget
    webhook: WebhookSpec | None = None

    @property
    def llms(self) -> dict[Role, LlmSpec]:
        return by_role(self)

    def with_llms(self, llms: Mapping[Role, LlmSpec]) -> Self:
        return self.model_copy(update={role: llms[role] for role in ROLES if role in llms})

    def without_secrets(self) -> Self:
        blank: dict[str, Any] = {"api_key": None, "headers": {}}
        llms = {role: llm.model_copy(update=blank) for role, llm in self.llms.items()}
        scorer = self.scorer and self.scorer.model_copy(update={"headers": {}})
        webhook = self.webhook and WebhookSpec(url=self.webhook.url)
        return self.with_llms(llms).model_copy(update={"scorer": scorer, "webhook": webhook})

    def has_prices(self, roles: Iterable[Role] = (*ROLES, *COMPARED)) -> bool:
        return all(self.llms[self.playing(role)].price for role in roles)

    def playing(self, role: Role) -> Role:
        """`llm` stands in for a model that was not given."""
        return role if role in self.llms else "llm"

    @property
    def target(self) -> LlmSpec:
        return self.target_llm or self.llm

    @property
    def pool_dataset(self) -> str:
        return self.dataset

    @property
    def served_task(self) -> Task:
        """A base model is sent the text, whatever the task's format."""
        is_base = self.target.is_base_model
        return self.task.model_copy(update={"format": "text"}) if is_base else self.task

    @property
    def given_dataset(self) -> str:
        """The id of the rows that this job was started for, which people know it by."""
        return self.dataset

    @property
    def current_name(self) -> str:
        """What the baseline `current` is called in a sentence."""
        return "your current prompt"

    @property
    def recipe_from(self) -> str | None:
        """The job whose recipe this one took, if it chose none itself."""
        return None

    @property
    def alias_recipe(self) -> str | None:
        """The recipe that this job and its aliases serve, unless they are given another."""
        return None


class OptimizeSpec(JobSpec):
    """A job that chooses a recipe, and tests it on held-out rows."""

    kind: Literal["optimize"] = "optimize"
    validation: int | str
    """The count split off the dataset, or the id of a dataset of its own."""
    holdout: int | str
    teacher_llm: LlmSpec | None = None
    search: SearchSpec
    continue_from: str | None = None


class EvaluateSpec(JobSpec):
    """A job that scores another job's recipe on new rows. `llm` is the model that it scores."""

    kind: Literal["evaluate"] = "evaluate"
    evaluate: str
    """The id of the job whose recipe this one scores."""
    holdout: str
    against: str | None = None
    against_llm: LlmSpec | None = None
    compare: list[LlmSpec] = Field(default_factory=list)
    recipe: str | None = None
    """The one that the request or the alias named, if any."""

    def with_llms(self, llms: Mapping[Role, LlmSpec]) -> Self:
        every = self.llms | dict(llms)
        compare = [every[role] for role in COMPARED if role in every]
        return super().with_llms(llms).model_copy(update={"compare": compare})

    @property
    def given_dataset(self) -> str:
        return self.holdout

    @property
    def current_name(self) -> str:
        return self.against or super().current_name

    @property
    def recipe_from(self) -> str:
        return self.evaluate

    @property
    def alias_recipe(self) -> str | None:
        # A prompt that was named is the result's own recipe, and another model has no cascade.
        is_kept = self.recipe == CLASSIFIER or (self.recipe == CASCADE and not self.target_llm)
        return self.recipe if is_kept else None


class PredictSpec(JobSpec):
    """A job that answers rows with another job's recipe. `llm` is the model that it asks."""

    is_scored = False
    most_calls = limits.BACKLOG_CALLS

    kind: Literal["predict"] = "predict"
    dataset: str
    """The rows to answer."""
    budget: BacklogBudget
    predict: str
    """The id of the job whose recipe answers. That job may have been deleted."""
    recipe: str
    """`cascade`, `classifier`, or the id of a prompt's recipe."""
    exemplars: str
    """The dataset that the exemplars come from."""

    @property
    def pool_dataset(self) -> str:
        return self.exemplars

    @property
    def recipe_from(self) -> str:
        return self.predict


class Changes(Value):
    """How a revision's rows differ from the earlier job's, in the fields that the task reads."""

    added: int
    fixed: int
    """Rows with the same input, case and spacing aside, and a new answer, working or context."""
    removed: int
    """A row whose input was rewritten counts as removed, and as added."""
    new_labels: list[str]
    removed_labels: int
    """Only counted, since a revision keeps nothing of removed rows."""


class ReviseSpec(JobSpec):
    """A job that refits another job's recipes on corrected rows. It makes no call."""

    makes_calls = False

    kind: Literal["revise"] = "revise"
    revise: str
    """The id of the job whose recipes this one keeps. That job may have been deleted."""
    recipe: str | None = None
    """The recipe of the alias that was revised, if it named one."""
    changes: Changes

    @property
    def alias_recipe(self) -> str | None:
        return self.recipe


AnySpec = Annotated[
    OptimizeSpec | EvaluateSpec | PredictSpec | ReviseSpec, Field(discriminator="kind")
]


class Progress(Value):
    round: int = 0
    """Pulls scored so far."""
    best_score: float | None = None
    gap_index: float | None = None
    """How much better the strongest challenger could still be."""
    seconds_left: float | None = None
    """At the recent pace, if the whole budget is spent. While rows are embedded, for those."""
    rows_embedded: int | None = None
    rows_to_embed: int | None = None
    """In all. Both are null unless the job is embedding rows now."""
    rows_done: int | None = None
    """In a `predict` job, the rows that have an answer or an error."""
    rows_failed: int | None = None
    """Of those, the ones that have an error."""
    rows_to_answer: int | None = None
    """In all. The three are null in other jobs, and until this one starts."""


class Totals(Value):
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = 0.0
    """Null if a model's price is unknown."""

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


class Usage(Totals):
    """`calls` counts every call that could be billed, those in flight included."""

    estimated: bool = False
    """Some token counts were left out by the endpoint, or lost, so these are not exact."""


class JobError(Notice):
    """Why a job is paused or failed."""

    role: Role | None = None
    """Which of the job's models is at fault, if one is."""


class Job(Value):
    id: str
    kind: Kind
    name: str | None = None
    status: Status
    phase: Phase
    stop_reason: Literal["converged", "budget", "exhausted"] | None
    """Why the search ended. Null if the job has none."""
    progress: Progress
    usage: Usage
    warnings: list[Notice]
    error: JobError | None
    waiting: Notice | None = None
    """Why a running job makes no progress, such as the endpoint's last error. It keeps trying."""
    advice: Advice | None = None
    """As in its result's holdout."""
    spec: AnySpec
    created_at: datetime
    finished_at: datetime | None


class Event(Value):
    id: int
    type: Literal["status", "phase", "round", "warning"]
    at: datetime
    data: dict[str, Any]
    """A round has `round`, `subset`, `rows`, `score`, `calls`, `best_score` and `gap_index`."""


class Call(Value):
    """One stored reply, or a failure that calling again would not fix."""

    split: Split
    """`pool` is for the teacher's replies, and `backlog` for a `predict` job's."""
    subset: list[int]
    """The prompt's exemplars, as row numbers. Empty for zero-shot."""
    row: int
    """Its number in the dataset that the split comes from."""
    sample: int = 0
    judge: bool = False
    """This is the grade of the judge or the caller's scorer, and its score is the row's."""
    wording: str = ""
    """As in the recipe."""
    against: bool = False
    """The prompt is of the job that an evaluation is against."""
    compared: int | None = None
    """The model's position in an evaluation's `compare`, if it is one of those."""
    reply: str | None = None
    answer: str | None = None
    score: float | None = None
    """0 if the call failed as it would again. Null after an outage, or if a judge grades it."""
    error: Notice | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    """Null if the model's price is unknown, or there is no reply."""
    seconds: float | None = None
    """From sending the request to having the reply. Waiting for a turn or a retry is left out."""
    inherited: bool = Field(False, description="An earlier job paid for it.")
