"""The three APIs that a model's server may speak, and how each takes a request.

A request is built in the chat shape, and takes its API's own only as it is sent.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Prompt
from casebook.schemas.responses_fields import GROUPED_FIELDS

Body = dict[str, Any]

_MOST_STOPS = 4


class Api:
    route: ClassVar[str]
    prompt_field: ClassVar[str]

    def question(self, prompt: Prompt) -> Body:
        # No `stop`: a chat model ends its own turn, and a stop could cut its thinking short.
        return {"messages": list(prompt.messages)}

    def request(self, body: Body) -> Body:
        """`body` as it is sent."""
        return body

    def name_of(self, field: str) -> str:
        """What the server calls a field of the chat shape."""
        return field


class ChatApi(Api):
    route = "/chat/completions"
    prompt_field = "messages"


class CompletionsApi(Api):
    route = "/completions"
    prompt_field = "prompt"

    def question(self, prompt: Prompt) -> Body:
        return {"prompt": prompt.text, "stop": list(prompt.stop[:_MOST_STOPS]) or None}


class ResponsesApi(Api):
    route = "/responses"
    prompt_field = "input"

    def question(self, prompt: Prompt) -> Body:
        # Unlike chat, this API keeps every prompt on the server unless it is told not to.
        return super().question(prompt) | {"store": False}

    def request(self, body: Body) -> Body:
        sent: Body = {}
        for name, value in body.items():
            if name == "messages":
                sent["input"] = [item for turn in value for item in _items(turn)]
            elif name == "tools" and isinstance(value, list):
                sent[name] = list(map(_tool, value))
            elif name == "tool_choice":
                sent[name] = _flat(value)
            elif name not in GROUPED_FIELDS and not _is_implied(name, value):
                sent[self.name_of(name)] = value
        for name, (group, member) in GROUPED_FIELDS.items():
            if name in body and isinstance(others := sent.get(group, {}), dict):
                sent[group] = others | {member: _flat(body[name])}
        return sent

    def name_of(self, field: str) -> str:
        if field in ("max_tokens", "max_completion_tokens"):
            return "max_output_tokens"
        return ".".join(GROUPED_FIELDS.get(field, [field]))


APIS: dict[str, Api] = {
    "chat": ChatApi(),
    "completions": CompletionsApi(),
    "responses": ResponsesApi(),
}
"""By each value of `llm.api`."""


def api_of(llm: LlmSpec) -> Api:
    return APIS[llm.api]


def _is_implied(name: str, value: object) -> bool:
    """Whether the Responses API lacks this chat setting, and behaves so by itself."""
    return name == "stream_options" or (name, value) in (("n", 1), ("logprobs", False))


def _items(turn: Body) -> Iterator[Body]:
    role, content, calls = turn["role"], turn.get("content"), turn.get("tool_calls")
    if isinstance(content, list):
        kind = "output_text" if role == "assistant" else "input_text"
        content = [
            part | {"type": kind} if part.get("type") == "text" else part for part in content
        ]
    if role == "tool":
        call_id = turn.get("tool_call_id")
        yield {"type": "function_call_output", "call_id": call_id, "output": content or ""}
    elif content or not calls:
        yield {"role": role, "content": content or ""}
    for call in calls if isinstance(calls, list) else ():
        match call:
            case {"id": call_id, "function": dict(function)}:
                yield {"type": "function_call", "call_id": call_id, **function}
            case _:
                yield call  # for the server to refuse


def _tool(tool: Any) -> Any:
    """A chat tool in the Responses API's shape, where a function is strict unless it says not."""
    match tool:
        case {"type": "function", "function": dict()}:
            return {"strict": False, **_flat(tool)}
    return tool


def _flat(value: Any) -> Any:
    """Lifts out the fields that chat puts under the type's name."""
    match value:
        case {"type": str(kind)} if isinstance(value.get(kind), dict):
            return {"type": kind, **value[kind]}
    return value
