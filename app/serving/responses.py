"""A request to OpenAI's Responses API, as the chat request that stands for it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from app.serving.chat import Cap, ChatRequest
from casebook.errors import Invalid
from casebook.prompting.dialect import Body
from casebook.schemas.llm import Name

_ROLES = ("user", "assistant", "system", "developer")
_TEXT_PARTS = ("input_text", "output_text", "text")
_HARMLESS: dict[str, list[Any]] = {
    "text": [{"format": {"type": "text"}}],
    "tool_choice": ["auto", "none"],
    "parallel_tool_calls": [True],
    "truncation": ["disabled"],
    "service_tier": ["auto"],
    "stream_options": [{"include_obfuscation": False}],
}
"""Values that ask for nothing, beside the empty ones. Some clients send them by themselves."""


class ResponsesRequest(BaseModel):
    """OpenAI's request, for text. Any field that is not listed here is refused by its name."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    model: Name
    """An alias or a job id."""
    input: str | Annotated[list[dict[str, Any]], Field(fail_fast=True)]
    """A text, or messages that hold text. They are read as `/v1/chat/completions` reads them."""
    instructions: str | None = None
    """A system message. The job's instruction replaces it, unless the task is a `conversation`."""
    stream: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    max_output_tokens: Cap | None = None
    user: str | None = None
    metadata: dict[str, str] | None = None
    """Given back in the reply."""

    def as_chat(self) -> ChatRequest:
        for name, value in (self.model_extra or {}).items():
            if value and value not in _HARMLESS.get(name, ()):
                raise _unsupported(f"`{name}`", name)
        given = (
            [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input
        )
        system = [{"role": "system", "content": self.instructions}] if self.instructions else []
        return ChatRequest.model_validate(
            self.model_dump(include={"model", "stream", "temperature", "top_p", "user"})
            | {
                "messages": system + [_turn(item, f"input.{n}") for n, item in enumerate(given)],
                "max_tokens": self.max_output_tokens,
                "stream_options": {"include_usage": True} if self.stream else None,
            }
        )


def _turn(item: Body, param: str) -> Body:
    if (kind := item.get("type") or "message") != "message":
        raise _unsupported(f"an item of the type {str(kind)[:50]!r}", f"{param}.type")
    if item.get("role") not in _ROLES:
        message = f"`{param}.role` must be one of {', '.join(_ROLES)}."
        raise Invalid("invalid_field", message, f"{param}.role")
    content = item.get("content")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    texts = [_text(part, f"{param}.content.{n}") for n, part in enumerate(parts)]
    return {"role": item["role"], "content": "".join(texts)}


def _text(part: object, param: str) -> str:
    kind, text = (part.get("type"), part.get("text")) if isinstance(part, dict) else (None, None)
    if kind not in _TEXT_PARTS:
        raise _unsupported(f"content of the type {str(kind)[:50]!r}", f"{param}.type")
    if not isinstance(text, str):
        raise Invalid("input_not_text", f"`{param}` must be text.", param)
    return text


def _unsupported(what: str, param: str) -> Invalid:
    message = (
        f"/v1/responses takes text and keeps no state, so it does not support {what}. Remove it, "
        "or use /v1/chat/completions, which passes tools and schemas on."
    )
    return Invalid("unsupported_parameter", message, param)
