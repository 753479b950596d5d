"""What one server accepts, and the request bodies that follow from it."""

from collections.abc import Mapping, Sequence
from typing import Any

from casebook.prompting import tool_turns
from casebook.prompting.apis import Body as Body
from casebook.prompting.apis import api_of
from casebook.prompting.cache_marks import CACHE_OPTIONS, cache_fields, is_known_to_bill_writes
from casebook.prompting.conversation import content_text, is_all_text
from casebook.prompting.tool_turns import SIGNATURE, THINKING
from casebook.schemas.llm import OUTPUT_FIELDS, LlmSpec
from casebook.schemas.prompt import Prompt
from casebook.schemas.values import Value

CAP_FIELDS = ("max_tokens", "max_completion_tokens")
"""In the order tried: a server that does not know the newer name may ignore it silently."""
SYSTEM_ROLE = "system"
USER_AFTER_TOOL = "user_after_tool"
LEAST_CAP = 16
"""Azure and OpenRouter refuse a lower one."""
EFFORT = "reasoning_effort"


class Dialect(Value):
    """Learnt from replies, and kept with the job."""

    refused: tuple[str, ...] = ()
    """Fields of a request, a turn or a call that the server does not take, `system` if it has no
    such role, and `user_after_tool` if the assistant must speak between those two."""
    wanted: tuple[str, ...] = ()
    """Fields that it has asked for: `reasoning_effort` as `none` beside tools, `reasoning_content`
    in assistant turns, and a signature in the `extra_content` of calls."""
    bills_cache_writes: bool = False
    """It has reported tokens that it wrote to its prompt cache."""
    output_cap: int = 0
    """The cap under which the model finishes thinking, or comes to its answer."""
    uncapped: bool = False
    """That cap was refused, and sending none worked."""
    thinks_untagged: bool = False
    """Thinking comes with no opening tag, so a reply that lacks the closing one is no answer."""

    def without(self, *names: str) -> "Dialect":
        return self.model_copy(update={"refused": tuple(sorted({*self.refused, *names}))})

    def wanting(self, name: str) -> "Dialect":
        return self.model_copy(update={"wanted": tuple(sorted({*self.wanted, name}))})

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
        """The request for `prompt`, in the chat shape. `of_host` is what its host needs."""
        body: Body = {"model": llm.model, "temperature": temperature, **of_host}
        body |= api_of(llm).question(prompt)
        if self._takes_cache_marks(llm):
            body |= cache_fields(prompt)
        if not cap_in(llm.extra_body):
            body["max_tokens"] = cap
        merged = self._with_effort(self.translate(body) | extra_body(llm, prompt))
        return {name: value for name, value in merged.items() if value is not None}

    def translate(self, body: Body) -> Body:
        """`body` as this server takes it."""
        spoken = {
            name: value for name, value in self._with_effort(body).items() if value is not None
        }
        old_name, new_name = CAP_FIELDS
        if old_name in self.refused and old_name in spoken:
            spoken.setdefault(new_name, spoken[old_name])
        if "messages" in spoken:
            for is_needed, change in (
                (SYSTEM_ROLE in self.refused, fold_system),
                (USER_AFTER_TOOL in self.refused, tool_turns.with_assistant_after_tools),
                (THINKING in self.wanted, tool_turns.with_thinking),
                (THINKING in self.refused, tool_turns.without_thinking),
                (SIGNATURE in self.wanted, tool_turns.with_signatures),
                (SIGNATURE in self.refused, tool_turns.without_signatures),
            ):
                if is_needed:
                    spoken["messages"] = change(spoken["messages"])
        return {name: value for name, value in spoken.items() if name not in self.refused}

    def _with_effort(self, body: Body) -> Body:
        """Only beside tools, so that the model still reasons where it may."""
        return {EFFORT: "none"} | body if EFFORT in self.wanted and body.get("tools") else body

    def _takes_cache_marks(self, llm: LlmSpec) -> bool:
        if llm.is_base_model or CACHE_OPTIONS in self.refused or CACHE_OPTIONS in llm.extra_body:
            return False
        return self.bills_cache_writes or is_known_to_bill_writes(llm.model or "")


def cap_in(body: Body) -> int | None:
    return next((cap for name in CAP_FIELDS if isinstance(cap := body.get(name), int)), None)


def extra_body(llm: LlmSpec, prompt: Prompt) -> Body:
    unwanted = OUTPUT_FIELDS if prompt.free_text else ()
    return {name: value for name, value in llm.extra_body.items() if name not in unwanted}


def fold_system(turns: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Move the instructions to the start of the first turn."""
    spoken = [turn for turn in turns if turn["role"] != SYSTEM_ROLE]
    instructions = [turn for turn in turns if turn["role"] == SYSTEM_ROLE]
    if not instructions:
        return spoken
    first = [turn for turn in spoken[:1] if turn["role"] == "user"]
    if first and not is_all_text(content := first[0].get("content", "")):
        text = "\n\n".join(content_text(message.get("content")) for message in instructions)
        return [{**first[0], "content": [{"type": "text", "text": text}, *content]}, *spoken[1:]]
    texts = (content_text(message.get("content")) for message in instructions + first)
    return [{"role": "user", "content": "\n\n".join(texts)}, *spoken[len(first) :]]
