"""Reads the answer, the thinking and the usage out of a successful reply."""

import json
from dataclasses import dataclass
from typing import Any

from app.models.language_model import Reply
from casebook.prompting.conversation import content_text
from casebook.reading.reply_text import (
    THINK_CLOSE,
    THINK_OPEN,
    is_still_thinking,
    reaches_stop,
    reply_text,
)
from casebook.reading.thinking import opening_thoughts
from casebook.schemas.prompt import estimate_tokens

_MOST_TOKENS = 10**8
_SHORT_PROMPT = 200
"""No server cuts a prompt of so few tokens."""


@dataclass(frozen=True)
class Completion:
    content: str
    reasoning: str
    """Thinking that came in a field of its own."""
    finish_reason: object
    usage: dict[str, Any]
    called: str = ""
    """Its tool calls as JSON. They are the answer, whatever `content` says beside them."""

    @property
    def thought(self) -> bool:
        stated = _count(_object(self.usage.get("completion_tokens_details")), "reasoning_tokens")
        read, written, total = self._counts
        # Gemini shows it only in the total. Anthropic counts more tokens than the text can hold.
        shown = len((self.content + self.called).encode(errors="ignore"))
        hidden = (read and total > read + written) or written > 2 * shown
        tagged = THINK_CLOSE in self.content or opening_thoughts(self.content.lstrip())[0]
        return bool(self.reasoning or stated or hidden or tagged)

    @property
    def filtered(self) -> bool:
        """Whether a content filter ended it. Gemini adds its reason after the name."""
        return str(self.finish_reason).startswith("content_filter")

    @property
    def broke_off(self) -> bool:
        return self.finish_reason == "error"

    @property
    def was_interrupted(self) -> bool:
        """Whether the server gave up for reasons of its own, as DeepSeek and vLLM do."""
        return self.finish_reason in ("insufficient_system_resource", "aborted", "abort")

    @property
    def filled_context(self) -> bool:
        """Whether the context ran out, as Mistral reports it."""
        return self.finish_reason == "model_length"

    @property
    def thought_untagged(self) -> bool:
        return THINK_CLOSE in self.content and THINK_OPEN not in self.content

    def still_thinking(self, thinks_untagged: bool) -> bool:
        if self.called:
            return False
        cut_short = self.finish_reason == "length" and THINK_CLOSE not in self.content
        return (thinks_untagged and cut_short) or is_still_thinking(self.content)

    def reply(self, prompt: str, stops: tuple[str, ...], thinks_untagged: bool) -> Reply:
        """Its calls, or else what follows the thinking, up to the first stop."""
        content = "" if self.called or self.still_thinking(thinks_untagged) else self.content
        read, written, total = self._counts
        prompt_tokens = read or estimate_tokens(prompt)
        # Gemini and xAI bill thinking that only the total shows.
        written = max(written, total - prompt_tokens)
        output = self.reasoning + self.content + self.called
        cached, cache_written = self._cached_tokens, self._cache_write_tokens
        return Reply(
            text=self.called.rstrip() or reply_text(content, stops),
            prompt_tokens=prompt_tokens,
            completion_tokens=written or estimate_tokens(output.encode(errors="ignore").decode()),
            estimated=not read or bool(output and not written),
            cut_off=self.finish_reason == "length" and not reaches_stop(content, stops),
            prompt_cut=bool(read) and _seems_cut(prompt, read + cached + cache_written),
            cached_tokens=cached,
            cache_write_tokens=cache_written,
        )

    @property
    def _counts(self) -> tuple[int, ...]:
        """The tokens read, cached ones included, those written, and the total."""
        names = "prompt_tokens", "completion_tokens", "total_tokens"
        read, written, total = (_count(self.usage, name) for name in names)
        of_cache = self._cached_tokens + self._cache_write_tokens
        # Some servers leave the cache's tokens out of `prompt_tokens`.
        return read + of_cache if of_cache > read else read, written, total

    @property
    def _cached_tokens(self) -> int:
        return max(
            _count(_object(self.usage.get("prompt_tokens_details")), "cached_tokens"),
            _count(self.usage, "prompt_cache_hit_tokens"),
            _count(self.usage, "cache_read_input_tokens"),
        )

    @property
    def _cache_write_tokens(self) -> int:
        return max(
            _count(_object(self.usage.get("prompt_tokens_details")), "cache_write_tokens"),
            _count(self.usage, "cache_creation_input_tokens"),
        )


def read_completion(document: Any, names_calls: bool = False) -> Completion | None:
    """Reads a reply's first choice.

    None if `document` is not a completion. A call is its arguments, unless `names_calls`.
    """
    match document:
        case {"choices": [dict() as choice, *_]}:
            message = _object(choice.get("message"))
            content = message.get("content") or message.get("refusal") or choice.get("text")
            reasoning = message.get("reasoning_content") or message.get("reasoning")
            return Completion(
                content=content_text(content),
                reasoning=content_text(reasoning),
                finish_reason=choice.get("finish_reason"),
                usage=_object(document.get("usage")),
                called=_called(message, names_calls),
            )
    return None


def _called(message: dict[str, Any], names_calls: bool) -> str:
    calls = message.get("tool_calls")
    functions = [_object(call).get("function") for call in calls] if isinstance(calls, list) else []
    written = [_call_text(each, names_calls) for each in map(_object, functions) if each]
    return f"[{', '.join(written)}]" if len(written) > 1 else "".join(written)


def _call_text(function: dict[str, Any], is_named: bool) -> str:
    """Writes a tool call as text.

    Arguments that are not JSON stay as the model wrote them. Some servers send an object.
    """
    arguments = function.get("arguments") or {}
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    if not is_named:
        return arguments.strip()
    name = json.dumps(function.get("name"), ensure_ascii=False)
    return f'{{"name": {name}, "arguments": {arguments.strip()}}}'


def _seems_cut(prompt: str, counted: int) -> bool:
    """Whether the count is below what even a very good tokenizer could reach."""
    estimate = estimate_tokens(prompt)
    # A word takes a token. The other bound is for scripts without spaces.
    fewest = max(0.9 * min(len(prompt.split()), estimate), estimate / 4)
    return fewest > _SHORT_PROMPT and counted < fewest


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(usage: dict[str, Any], name: str) -> int:
    value = usage.get(name)
    return int(value) if isinstance(value, int | float) and 0 < value < _MOST_TOKENS else 0
