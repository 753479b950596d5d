"""What one server accepts, and the request bodies that follow from it."""

from collections.abc import Mapping, Sequence
from typing import Any

from casebook.prompting.tool_turns import with_assistant_after_tools
from casebook.schemas.llm import OUTPUT_FIELDS, LlmSpec
from casebook.schemas.prompt import Prompt
from casebook.schemas.values import Value

Body = dict[str, Any]

CAP_FIELDS = ("max_tokens", "max_completion_tokens")
"""In the order tried: a server that does not know the newer name may ignore it silently."""
SYSTEM_ROLE = "system"
USER_AFTER_TOOL = "user_after_tool"
LEAST_CAP = 16
"""Azure and OpenRouter refuse a lower one."""
_MOST_STOPS = 4


class Dialect(Value):
    """Learnt from replies, and kept with the job."""

    refused: tuple[str, ...] = ()
    """Request fields that the server does not take, `system` if it has no such role, and
    `user_after_tool` if the assistant must speak between those two."""
    output_cap: int = 0
    """The cap under which the model finishes thinking."""
    uncapped: bool = False
    """That cap was refused, and sending none worked."""
    thinks_untagged: bool = False
    """Thinking comes with no opening tag, so a reply that lacks the closing one is no answer."""

    def without(self, *names: str) -> "Dialect":
        return self.model_copy(update={"refused": tuple(sorted({*self.refused, *names}))})

    def with_cap(self, cap: int | None) -> "Dialect":
        return self.model_copy(update={"output_cap": cap or self.output_cap, "uncapped": not cap})

    def first_cap(self, reply_tokens: int, room: int | None = None) -> int | None:
        """For a caller who set none. `room` is what the model's context leaves for the reply."""
        needed = max(reply_tokens, LEAST_CAP)
        cap = max(needed, self.output_cap)
        return None if self.uncapped else min(cap, max(room or cap, needed))

    def body(
        self, llm: LlmSpec, prompt: Prompt, temperature: float, cap: int | None, of_host: Body
    ) -> Body:
        """The request for `prompt`, as this server takes it. `of_host` is what its host needs."""
        body: Body = {"model": llm.model, "temperature": temperature, **of_host}
        if llm.api == "chat":
            # No `stop`: a chat model ends its own turn, and a stop could cut its thinking short.
            body["messages"] = list(prompt.messages)
        else:
            body |= {"prompt": prompt.text, "stop": list(prompt.stop[:_MOST_STOPS]) or None}
        if not cap_in(llm.extra_body):
            body["max_tokens"] = cap
        merged = self.translate(body) | extra_body(llm, prompt)
        return {name: value for name, value in merged.items() if value is not None}

    def translate(self, body: Body) -> Body:
        """`body` as this server takes it."""
        spoken = {name: value for name, value in body.items() if value is not None}
        old_name, new_name = CAP_FIELDS
        if old_name in self.refused and old_name in spoken:
            spoken.setdefault(new_name, spoken[old_name])
        if SYSTEM_ROLE in self.refused and "messages" in spoken:
            spoken["messages"] = _fold_system(spoken["messages"])
        if USER_AFTER_TOOL in self.refused and "messages" in spoken:
            spoken["messages"] = with_assistant_after_tools(spoken["messages"])
        return {name: value for name, value in spoken.items() if name not in self.refused}


def cap_in(body: Body) -> int | None:
    return next((cap for name in CAP_FIELDS if isinstance(cap := body.get(name), int)), None)


def extra_body(llm: LlmSpec, prompt: Prompt) -> Body:
    unwanted = OUTPUT_FIELDS if prompt.free_text else ()
    return {name: value for name, value in llm.extra_body.items() if name not in unwanted}


def _fold_system(messages: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Move the instructions to the start of the first turn."""
    turns = [message for message in messages if message["role"] != SYSTEM_ROLE]
    instructions = [message for message in messages if message["role"] == SYSTEM_ROLE]
    if not instructions:
        return turns
    first = [turn for turn in turns[:1] if turn["role"] == "user"]
    texts = (content_text(message.get("content")) for message in instructions + first)
    return [{"role": "user", "content": "\n\n".join(texts)}, *turns[len(first) :]]


def content_text(content: object) -> str:
    """A message's content may be a string, null, or a list of parts of which some are text."""
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, dict))
        texts = (part.get("text") for part in parts if part.get("type", "text") == "text")
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""
