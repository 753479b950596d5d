"""The API's replies, other than a job, a result and a dataset."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from casebook.schemas.job import AnySpec, Totals, Usage
from casebook.schemas.prompt import Message
from casebook.schemas.values import Notice, Value

T = TypeVar("T")
FixedFormat = Literal["json", "dspy", "langchain", "promptfoo"]
"""The exports that hold one fixed prompt."""
ExportFormat = Literal[FixedFormat, "bundle"]
OutputFormat = Literal["csv", "jsonl"]
ALIAS_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.:@-]{0,99}$"
Source = Literal["classifier", "model", "both"]


class Page(BaseModel, Generic[T]):
    data: list[T]
    next: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class SamplePrompt(Value):
    messages: list[Message]
    text: str


class Estimate(Value):
    """What the job would spend at most. A search that converges spends less."""

    calls: int
    prompt_tokens: int
    completion_tokens: int
    """If replies are as long as the dataset's answers. A model that thinks first writes more."""
    cost: float | None
    """Null if a model's price is unknown."""
    phases: dict[str, Totals]
    """How that splits over `search`, `generator` and `holdout`. The probe is their first call.
    A teacher's calls are under `prepare`. An evaluation has only `holdout`, and a `predict` job
    only `backlog`."""
    expected: Totals | None = None
    """For a `predict` job with a cascade: its spend if these rows are like the job's own."""
    rows: dict[str, int]
    """The sizes of the `pool`, `validation` and `holdout`. For a `predict` job: of the `pool` and
    the `backlog`, and the `distinct` inputs in that."""
    sample_prompt: SamplePrompt
    warnings: list[Notice]
    spec: AnySpec


class Checkpoint(Value):
    """The linear model, on the features of the top subsets and their challengers."""

    round: int
    features: list[str]
    """`row:N` is the exemplar in row N of the dataset."""
    alpha: list[float]
    """α̂: one weight for each feature."""
    v_inv: list[list[float]]
    """V̂⁻¹ on those features, as a list of rows."""
    top: list[list[int]]
    """U_t, as row numbers."""
    challengers: list[list[int]]
    """N_t, as row numbers."""


class ServedPrompt(Value):
    messages: list[Message]
    text: str
    rows: list[int]
    """The exemplars shown, as row numbers."""


class Prompts(Value):
    prompts: list[ServedPrompt]
    extra_body: dict[str, Any] = Field(default_factory=dict, exclude_if=lambda fields: not fields)
    """The job's `tools` and `response_format`, if it has any. Send them with each prompt."""


class Prediction(Value):
    answer: str | None
    """Null if no answer could be read from the reply."""
    reply: str | None
    """Null if no call was made."""
    rows: list[int]
    """The exemplars that the prompt showed."""
    source: Source = "model"
    """`both` if the model was asked, and its answer was joined with the classifier's."""
    confidence: float | None = None
    """Where the answers are labels: the chance that this one is right."""
    error: Notice | None = None
    """Why this input got no reply, or why its reply could not be read."""


class Predictions(Value):
    predictions: list[Prediction]
    usage: Usage = Usage()
    """Of this request's calls."""


class Alias(Value):
    name: str
    job: str
    recipe: str | None = None
    """The recipe that it serves, if not the one that the job chose."""
    updated_at: datetime
    warnings: list[Notice] = Field(default_factory=list)
    """`job_behind` if its recipe is `behind`."""


class ServedModel(Value):
    id: str
    """An alias or a job id."""
    object: Literal["model"] = "model"
    created: int
    """When the alias was last moved or the job was submitted, in Unix seconds."""
    owned_by: str
    job: str
