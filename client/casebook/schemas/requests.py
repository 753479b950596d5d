"""The requests that make a job, one type for each kind, and the one that resumes it."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Discriminator, Field, SecretStr, Tag, model_validator

from casebook.errors import Invalid
from casebook.schemas import limits
from casebook.schemas.job import Kind
from casebook.schemas.llm import LlmSpec, Name, Role, by_role
from casebook.schemas.spec import (
    BacklogBudget,
    Budget,
    RowCount,
    ScorerSpec,
    SearchSpec,
    WebhookSpec,
)
from casebook.schemas.task import TaskSpec
from casebook.schemas.values import Row, Value

JobName = Annotated[str, Field(max_length=200)]


class _JobRequest(Value):
    """Its subclasses' fields keep their order, since an Idempotency-Key's digest depends on it."""

    kind: ClassVar[Kind]

    @classmethod
    def refusal_of(cls, name: str) -> str:
        """Says what to do about a field of another kind of job."""
        raise NotImplementedError

    @property
    def llms(self) -> dict[Role, LlmSpec]:
        return by_role(self)


class OptimizeRequest(_JobRequest):
    """Chooses a recipe. Only `dataset` and `llm` are required, or else `continue_from`."""

    kind = "optimize"

    name: JobName | None = None
    """Free text, shown and searched in lists."""
    dataset: Name | list[Row] | None = None
    """A dataset id, or the rows themselves."""
    validation: RowCount | Name | list[Row] | None = None
    """A dataset id, rows, or a count to split off the dataset. By default up to 100."""
    holdout: RowCount | Name | list[Row] | None = None
    """The same, for the rows behind the advice. 0 skips it."""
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
    webhook: WebhookSpec | None = None

    @classmethod
    def refusal_of(cls, name: str) -> str:
        return f"`{name}` goes with `evaluate`. Give that too."


class EvaluationTaskSpec(Value):
    """What an evaluation may change in the job's task."""

    group_field: Literal[""] | None = None
    """`""` scores new rows of the groups that the pool has, too. Near copies are still left out."""


class EvaluateRequest(_JobRequest):
    """Scores a finished job's recipe on new rows."""

    kind = "evaluate"

    name: JobName | None = None
    holdout: Name | list[Row]
    """The rows to score on, or their dataset's id."""
    target_llm: LlmSpec | None = None
    """The model to score on, if not the job's."""
    judge_llm: LlmSpec | None = None
    scorer: ScorerSpec | None = None
    budget: Budget = Budget()
    evaluate: Name
    """A finished job or an alias."""
    against: Name | None = None
    """A job or an alias to score on the same rows, as the baseline `current`."""
    against_llm: LlmSpec | None = None
    """The model for `against`. By default `target_llm` if that is given, and else its own."""
    webhook: WebhookSpec | None = None
    task: EvaluationTaskSpec | None = None
    recipe: Name | None = None
    """A recipe's id, `cascade` or `classifier`. By default the alias's, or the job's choice."""
    compare: list[LlmSpec] = Field(default_factory=list, max_length=limits.COMPARED_MODELS)
    """More models to score on the same rows, with the same prompt. See `result.models`."""

    @model_validator(mode="before")
    @classmethod
    def _check_holdout(cls, body: dict[str, Any]) -> dict[str, Any]:
        """In an optimization it may be a count, or left out, so that mistake is common."""
        if isinstance(given := body.get("holdout"), int | None):
            code = "missing_field" if given is None else "invalid_field"
            message = "An evaluation needs `holdout`: the rows to score on, or a dataset's id."
            raise Invalid(code, message, "holdout")
        return body

    @classmethod
    def refusal_of(cls, name: str) -> str:
        fixes = {
            "llm": "Give another model as `target_llm`.",
            "dataset": "Give the new rows as `holdout`.",
        }
        fix = fixes.get(name, "Leave it out.")
        return f"An evaluation searches nothing, so it takes no `{name}`. {fix}"


class PredictRequest(_JobRequest):
    """Answers rows that have no answers, with a finished job's recipe."""

    kind = "predict"

    name: JobName | None = None
    predict: Name
    """A finished job or an alias."""
    dataset: Name | list[Row]
    """The rows to answer, or their dataset's id. Each needs the task's input fields."""
    recipe: Name | None = None
    """By default the alias's, or else the cascade if there is one, or else the best prompt."""
    target_llm: LlmSpec | None = None
    """The model to ask, if not the job's. Another model gets the cascade only by name."""
    budget: BacklogBudget = BacklogBudget()
    """The job pauses when this runs out."""
    webhook: WebhookSpec | None = None

    @classmethod
    def refusal_of(cls, name: str) -> str:
        fixes = {
            "llm": "Give another model as `target_llm`.",
            "holdout": "Give the rows to answer as `dataset`.",
        }
        fix = fixes.get(name, "Leave it out.")
        return f"A `predict` job only answers rows, so it takes no `{name}`. {fix}"


class ReviseRequest(_JobRequest):
    """Refits a finished job's recipes on corrected rows, with no call."""

    kind = "revise"

    name: JobName | None = None
    revise: Name
    """A finished job or an alias."""
    dataset: Name | list[Row]
    """All the rows as they are now, or their dataset's id. A row that is left out is removed."""
    webhook: WebhookSpec | None = None

    @classmethod
    def refusal_of(cls, name: str) -> str:
        return (
            f"A revision keeps its job's task and models and makes no call, so it takes no "
            f"`{name}`. Leave it out."
        )


REQUEST_TYPES: tuple[type[_JobRequest], ...] = (
    OptimizeRequest,
    EvaluateRequest,
    PredictRequest,
    ReviseRequest,
)
_ANY_FIELD = {name for each in REQUEST_TYPES for name in each.model_fields}


def _type_of(body: Any) -> type[_JobRequest]:
    """A body says its kind by a field of that name. Without one, it is an optimization."""
    if isinstance(body, _JobRequest):
        return type(body)
    given = body if isinstance(body, dict) else {}
    named = (each for each in REQUEST_TYPES if given.get(each.kind) is not None)
    return next(named, OptimizeRequest)


def _without_other_kinds(body: Any) -> Any:
    """Drops the fields of other kinds that are null, and refuses the rest."""
    if not isinstance(body, dict):
        return body
    request = _type_of(body)
    foreign = _ANY_FIELD - request.model_fields.keys()
    for name, value in body.items():
        if name in foreign and value is not None:
            raise Invalid("invalid_field", request.refusal_of(name), name)
    return {name: value for name, value in body.items() if name not in foreign}


JobRequest = Annotated[
    Annotated[OptimizeRequest, Tag("OptimizeRequest")]
    | Annotated[EvaluateRequest, Tag("EvaluateRequest")]
    | Annotated[PredictRequest, Tag("PredictRequest")]
    | Annotated[ReviseRequest, Tag("ReviseRequest")],
    Discriminator(lambda body: _type_of(body).__name__),
    BeforeValidator(_without_other_kinds),
]


class NewSecrets(Value):
    api_key: Annotated[SecretStr, Field(max_length=8000)] | None = None
    headers: dict[Name, SecretStr] = Field(default_factory=dict, max_length=50)


class ResumeRequest(Value):
    """What is left out stays as it was."""

    budget: BacklogBudget = BacklogBudget()
    """For the whole job, what it has spent included."""
    llm: NewSecrets | None = None
    target_llm: NewSecrets | None = None
    judge_llm: NewSecrets | None = None
    teacher_llm: NewSecrets | None = None
    against_llm: NewSecrets | None = None
    compare: list[NewSecrets | None] = Field(
        default_factory=list, max_length=limits.COMPARED_MODELS
    )
    """By position in the job's `compare`. Null leaves a model as it is."""
    scorer: ScorerSpec | None = None
    """The same scorer at another address. Scores that it gave before are kept."""

    @property
    def llms(self) -> dict[Role, NewSecrets]:
        return by_role(self)
