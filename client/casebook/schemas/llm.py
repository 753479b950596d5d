"""Where a model is, and how to call it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, SecretStr, ValidationInfo, field_validator

from casebook.schemas import limits
from casebook.schemas.responses_fields import as_chat_fields
from casebook.schemas.values import Value

LOCAL = "local"
Name = Annotated[str, Field(min_length=1, max_length=200)]
Money = Annotated[float, Field(ge=0, le=1e9)]
TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
OUTPUT_FIELDS = (*TOOL_FIELDS, "response_format")
"""The fields of a request that shape its reply. They belong to the task more than to one model."""


def is_structured(body: Mapping[str, Any]) -> bool:
    """Whether a request lets the model call a tool, or asks for JSON."""
    may_call = bool(body.get("tools") or body.get("functions"))
    return may_call or body.get("response_format") not in (None, {"type": "text"})


class Price(Value):
    """Per million tokens, in any one currency. A price that is looked up is in US dollars."""

    input: Money
    output: Money
    cached_input: Money | None = None
    """For prompt tokens that are read from the provider's cache. By default, `input`."""
    cache_write: Money | None = None
    """For prompt tokens that are written to it. By default, `input`."""

    def cost(
        self, prompt_tokens: int, completion_tokens: int, cached: int = 0, cache_written: int = 0
    ) -> float:
        """`prompt_tokens` includes those that were `cached` or `cache_written`."""
        return (
            (prompt_tokens - cached - cache_written) * self.input
            + cached * (self.input if self.cached_input is None else self.cached_input)
            + cache_written * (self.input if self.cache_write is None else self.cache_write)
            + completion_tokens * self.output
        ) / 1e6

    def highest_cost(self, prompt_tokens: int, completion_tokens: int) -> float:
        """Whatever the provider's cache does with the prompt."""
        dearest = max(self.input, self.cached_input or 0, self.cache_write or 0)
        return (prompt_tokens * dearest + completion_tokens * self.output) / 1e6


FREE = Price(input=0, output=0)


class LlmSpec(Value):
    """Either `base_url` and `model`, or the name of an `endpoint` that the operator set up."""

    endpoint: Name | None = None
    """`local` is always there."""
    base_url: Annotated[str, Field(max_length=2000)] | None = None
    """An OpenAI-compatible server, such as `http://127.0.0.1:8000/v1`."""
    model: Name | None = None
    api_key: Annotated[SecretStr, Field(max_length=8000)] | None = None
    """Encrypted at rest, and never shown again."""
    headers: dict[Name, SecretStr] = Field(default_factory=dict, max_length=50)
    """Sent with every call. Secret, like the key."""
    api: Literal["chat", "responses", "completions"] = "chat"
    """`responses` is for the models that take tools no other way, and `completions` for base
    models."""
    concurrency: Annotated[int, Field(ge=1, le=limits.CONCURRENCY)] = 8
    requests_per_minute: Annotated[float, Field(ge=1, le=1e7)] | None = None
    timeout: Annotated[float, Field(gt=0, le=3600)] = 120
    """Seconds that one call may take in all."""
    max_output_tokens: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """By default, what the task's answers need, raised if the model thinks or talks first."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """By default 0, or 0.7 when several samples are voted over."""
    context_tokens: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    """A prompt that would not fit, with its reply, is not sent."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Added to every request."""
    price: Price | None = None
    """By default the model's list price. In a job's spec, null means that it is unknown."""

    @field_validator("extra_body")
    @classmethod
    def _in_chat_shape(cls, fields: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        return as_chat_fields(fields) if info.data.get("api") == "responses" else fields

    @property
    def is_base_model(self) -> bool:
        """Whether it continues a text, and so takes no messages, tools or schema."""
        return self.api == "completions"

    @property
    def output_fields(self) -> dict[str, Any]:
        given = self.extra_body
        return {name: given[name] for name in OUTPUT_FIELDS if given.get(name) is not None}

    def is_same_model(self, other: "LlmSpec") -> bool:
        """Whether both name one model on one server. Their keys and limits may differ."""
        return all(getattr(self, n) == getattr(other, n) for n in ("endpoint", "base_url", "model"))

    def with_output_of(self, other: "LlmSpec") -> Self:
        """With `other`'s tools and schema, unless it states its own, if only as null."""
        taken = other.output_fields
        if "tools" in self.extra_body:
            taken = {name: value for name, value in taken.items() if name not in TOOL_FIELDS}
        return self.model_copy(update={"extra_body": taken | self.extra_body})

    def temperature_for(self, samples: int) -> float:
        if self.temperature is not None:
            return self.temperature
        return 0.7 if samples > 1 else 0.0


_Field = Literal["llm", "target_llm", "judge_llm", "teacher_llm", "against_llm"]
_Compared = Literal[
    "compare.0",
    "compare.1",
    "compare.2",
    "compare.3",
    "compare.4",
    "compare.5",
    "compare.6",
    "compare.7",
]
Role = Literal[_Field, _Compared]
"""A model's place in a request."""
ROLES: tuple[Role, ...] = get_args(_Field)
"""Those that are a field of their own."""
COMPARED: tuple[Role, ...] = get_args(_Compared)
"""Those in the list `compare`."""


def by_role(holder: object) -> dict[Role, Any]:
    """The models that a job or a request gives."""
    named = [(role, getattr(holder, role, None)) for role in ROLES]
    listed = zip(COMPARED, getattr(holder, "compare", None) or (), strict=False)
    return {role: llm for role, llm in (*named, *listed) if llm}
