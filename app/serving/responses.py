"""A request to OpenAI's Responses API, as the chat request that stands for it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from app.serving.chat import Cap, ChatRequest
from casebook.errors import Invalid
from casebook.prompting.dialect import Body
from casebook.schemas.llm import Name
from casebook.schemas.responses_fields import as_chat_fields

HINTS = ("stream_options", "prompt_cache_key", "prompt_cache_retention", "safety_identifier")
"""Chat fields that change no answer, and that a server which refuses them can go without."""
_ROLES = ("user", "assistant", "system", "developer")
_TEXT_PARTS = ("input_text", "output_text", "text")
_HARMLESS: dict[str, list[Any]] = {
    "include": [["reasoning.encrypted_content"]],
    "truncation": ["disabled"],
    "service_tier": ["auto"],
    "stream_options": [{"include_obfuscation": False}],
}
"""Values that ask for nothing, beside the empty ones. Some clients send them by themselves."""
_Objects = Annotated[list[dict[str, Any]], Field(fail_fast=True)]


class ResponsesRequest(BaseModel):
    """OpenAI's request, for text. Any field that is not listed here is refused by its name."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    model: Name
    """An alias or a job id."""
    input: str | _Objects
    """A text, or text messages, function calls and their outputs. They are read as
    `/v1/chat/completions` reads them."""
    instructions: str | None = None
    """A system message, which follows the job's instruction."""
    context_fields: dict[str, Any] | None = None
    """The value of each of the task's `context_fields`, by its name."""
    stream: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    max_output_tokens: Cap | None = None
    text: dict[str, Any] | None = None
    """Its `format` asks for structured output."""
    tools: _Objects | None = None
    """Only functions."""
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    reasoning: dict[str, Any] | None = None
    """Its `effort` goes to the model. No summary comes back."""
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    metadata: dict[str, str] | None = None
    """Given back in the reply."""

    def as_chat(self) -> ChatRequest:
        for name, value in (self.model_extra or {}).items():
            if value and value not in _HARMLESS.get(name, ()):
                raise _unsupported(f"`{name}`", name)
        usage = {"include_usage": True} if self.stream else None
        return ChatRequest.model_validate(
            self._settings() | {"messages": self._messages(), "stream_options": usage}
        )

    def _settings(self) -> Body:
        for number, tool in enumerate(self.tools or ()):
            if tool.get("type") != "function":
                raise _unsupported_type("a tool", tool.get("type"), f"tools.{number}")
        unsent = {"input", "instructions", "metadata", *(self.model_extra or ())}
        given = as_chat_fields(self.model_dump(exclude=unsent, exclude_none=True))
        # Frameworks send these unasked, and they must not replace the job's tools or schema.
        unasked = {"text", "reasoning"}
        if given.get("response_format") == {"type": "text"}:
            unasked.add("response_format")
        if not self.tools:
            unasked |= {"tools", "tool_choice", "parallel_tool_calls"}
        return {name: value for name, value in given.items() if name not in unasked}

    def _messages(self) -> list[Body]:
        turns: list[Body] = []
        if self.instructions:
            turns.append({"role": "system", "content": self.instructions})
        if isinstance(self.input, str):
            return [*turns, {"role": "user", "content": self.input}]
        for number, item in enumerate(self.input):
            _add_item(turns, item, f"input.{number}")
        return turns


def _add_item(turns: list[Body], item: Body, param: str) -> None:
    match item.get("type") or "message":
        case "message":
            if item.get("role") not in _ROLES:
                message = f"`{param}.role` must be one of {', '.join(_ROLES)}."
                raise Invalid("invalid_field", message, f"{param}.role")
            turns.append({"role": item["role"], "content": _text(item, "content", param)})
        case "function_call":
            # In chat, calls that are made together are one turn, with any text before them.
            if not turns or turns[-1]["role"] != "assistant":
                turns.append({"role": "assistant", "content": None})
            function = {name: _string(item, name, param) for name in ("name", "arguments")}
            call = {"id": _string(item, "call_id", param), "type": "function", "function": function}
            turns[-1].setdefault("tool_calls", []).append(call)
        case "function_call_output":
            call_id, output = _string(item, "call_id", param), _text(item, "output", param)
            turns.append({"role": "tool", "tool_call_id": call_id, "content": output})
        case "reasoning":
            pass  # Only the model that wrote it could read it.
        case "item_reference":
            message = (
                "/v1/responses keeps no state, so it cannot look up an `item_reference`. Set "
                "`store` to false, so that your client sends the earlier turns themselves. In "
                "Vercel's AI SDK, that is `providerOptions: {openai: {store: false}}`."
            )
            raise Invalid("unsupported_parameter", message, f"{param}.type")
        case kind:
            raise _unsupported_type("an item", kind, param)


def _text(item: Body, name: str, param: str) -> str:
    """The item's field `name`, which is a string or a list of text parts."""
    if not isinstance(parts := item.get(name), list):
        return _string(item, name, param)
    texts = []
    for number, part in enumerate(parts):
        kind = part.get("type") if isinstance(part, dict) else None
        if kind not in _TEXT_PARTS:
            raise _unsupported_type("content", kind, f"{param}.{name}.{number}")
        texts.append(_string(part, "text", f"{param}.{name}.{number}"))
    return "".join(texts)


def _string(holder: Body, name: str, param: str) -> str:
    if not isinstance(value := holder.get(name), str):
        raise Invalid("input_not_text", f"`{param}.{name}` must be text.", f"{param}.{name}")
    return value


def _unsupported_type(what: str, kind: object, param: str) -> Invalid:
    return _unsupported(f"{what} of the type {str(kind)[:50]!r}", f"{param}.type")


def _unsupported(what: str, param: str) -> Invalid:
    message = (
        "/v1/responses takes text, functions and schemas, and keeps no state, so it does not "
        f"support {what}. Remove it."
    )
    return Invalid("unsupported_parameter", message, param)
