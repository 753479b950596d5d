"""What the model is asked to do, and how its replies are scored."""

from typing import Annotated, Literal

from pydantic import Field

from casebook.schemas import limits
from casebook.schemas.values import Value

Metric = Literal["exact", "number", "choice", "token_f1", "set", "json", "judge", "remote"]
Format = Literal["chat", "text"]
Reading = Literal["answer", "paragraph", "whole"]
Average = Literal["rows", "labels"]
Text = Annotated[str, Field(max_length=limits.VALUE_CHARACTERS)]


class Tool(Value):
    name: str
    parameters: list[str]


class Structure(Value):
    """What the tools or the schema in `llm.extra_body` mean for prompts and replies."""

    tools: list[Tool] = Field(default_factory=list)
    """Those that an answer may call."""
    answer: Literal["arguments", "call", "name"] = "arguments"
    """How much of a call the rows' answers hold. A `call` is the name and the arguments."""
    key: str | None = None
    """The property that holds the answer, if the rows' answers are not objects."""
    key_type: str = "string"
    prompt_tokens: int = 0
    """What the tools and the schema add to every prompt."""
    reply_tokens: int = 0
    """The output cap that fits the longest answer."""


class _Stated(Value):
    """The parts of a task that are never inferred."""

    extract: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    """A regular expression for the answer in a reply: its first group, or the whole match."""
    format: Format = "chat"
    """`chat` makes a turn pair of each exemplar. `text` makes one block of text."""
    samples: Annotated[int, Field(ge=1, le=limits.SAMPLES)] = 1
    """The number of replies to vote over. Each is a call."""
    tolerance: Annotated[float, Field(ge=0, le=1)] = 0.0
    """For `number`: the relative error that still counts as right."""
    rationales: Literal["generate"] | None = None
    """`teacher_llm` writes the exemplars' working, which is kept if its answer is right."""


class TaskSpec(_Stated):
    """A task as the caller gives it. What is left out is inferred from the data."""

    instruction: Text | None = None
    input_fields: Annotated[list[Text], Field(min_length=1, max_length=100)] | None = None
    context_fields: Annotated[list[Text], Field(max_length=100)] | None = None
    """Shown with the input alone, such as retrieved documents. They are never in an example,
    never searched on, and never inferred. An input may lack them."""
    answer_field: Text | None = None
    rationale_field: Text | None = None
    """A worked solution, shown before each exemplar's answer."""
    group_field: Text | None = None
    """Rows with one value stay in one split. Inferred for a repeating id; `""` says none."""
    metric: Metric | None = None
    labels: Annotated[list[Text], Field(max_length=limits.LABELS)] | None = None
    """Every possible answer. Inferred where answers repeat; `[]` says that there is no such set."""
    tags: Annotated[list[Text], Field(max_length=limits.LABELS)] | None = None
    """For `set`: everything that an answer may hold. Inferred where tags repeat."""
    any_answer: bool | None = None
    """The answer field lists accepted answers. Exemplars show the first."""
    conversation: bool | None = None
    """The input is a list of turns, and is shown as turns."""
    reading: Reading | None = None
    """How much of a reply is its answer. `answer` finds it among other words. `paragraph` and
    `whole` take the first paragraph or all of the reply, as written."""
    average: Average | None = None
    """A score is the mean over `rows`, or the mean of the `labels`' own scores. `labels` is
    inferred where one label has over four fifths of the rows."""
    structure: Annotated[Structure | None, Field(exclude=True)] = None
    """Ignored, so that a job's task can be copied. It follows from `llm.extra_body`."""
    lists_labels: Annotated[bool, Field(exclude=True)] = True
    """Ignored too. It follows from `instruction`."""
    spellings: dict[str, str] = Field(default_factory=dict, exclude=True)
    """Ignored too. They follow from the rows."""
    has_units: Annotated[bool, Field(exclude=True)] = False
    """Ignored too. It follows from the rows."""


class Task(_Stated):
    """A task with nothing left to infer. It is stored, so that a job's prompts never change."""

    instruction: str
    input_fields: list[str]
    context_fields: list[str] = Field(default_factory=list)
    answer_field: str
    rationale_field: str | None = None
    group_field: str | None = None
    metric: Metric = "exact"
    labels: list[str] = Field(default_factory=list)
    tags: list[str] = Field(default_factory=list)
    any_answer: bool = False
    conversation: bool = False
    reading: Reading = "answer"
    average: Average = "rows"
    structure: Structure | None = None
    lists_labels: bool = True
    """Prompts list the labels after the instruction, since it does not name them all."""
    spellings: dict[str, str] = Field(default_factory=dict)
    """The label for each answer that the rows spell in another way, such as `Billing.`. Where an
    empty cell means no tags, it has `[]` for the empty text."""
    has_units: bool = False
    """The rows' numbers have units or currencies, so the answer in a reply keeps its own."""

    @property
    def given_fields(self) -> list[str]:
        """All that a caller gives to get an answer: the input fields, then the context fields."""
        return [*self.input_fields, *self.context_fields]

    @property
    def is_set(self) -> bool:
        """Whether an answer is several tags or options."""
        return self.metric == "set" or (self.metric == "choice" and bool(self.tags))
