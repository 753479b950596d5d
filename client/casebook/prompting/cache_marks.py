"""Tells OpenAI's prompt cache which part of a prompt will come again.

From GPT-5.6, a long prompt is written to the cache up to its last user message, at a higher price.
The next input then reads none of it. So we turn that off, and mark the end of any fixed examples.
"""

import re

from casebook.prompting.apis import Body
from casebook.schemas.prompt import Prompt

CACHE_OPTIONS = "prompt_cache_options"
CACHE_MARK = "prompt_cache_breakpoint"
EXPLICIT = {"mode": "explicit"}
_LEAST_TOKENS = 512
"""Half of the least that is cached, since our count is an estimate."""
_FIRST_VERSION = (5, 6)
_VERSION = re.compile(r"\bgpt-(\d)(?:\.(\d+))?\b")


def is_known_to_bill_writes(model: str) -> bool:
    version = _VERSION.search(model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= _FIRST_VERSION


def cache_fields(prompt: Prompt) -> Body:
    """The fields to add to a chat request, or to replace in it."""
    if prompt.tokens < _LEAST_TOKENS:
        return {}
    return {CACHE_OPTIONS: EXPLICIT, "messages": _marked(prompt)}


def _marked(prompt: Prompt) -> list[Body]:
    turns, fixed = [dict(turn) for turn in prompt.messages], prompt.fixed
    # Assistant turns may not take the mark, so the last example's answer is left uncached.
    takers = [turn for turn in turns[: fixed.turns] if turn["role"] not in ("assistant", "tool")]
    if takers:
        content = takers[-1]["content"]
        *parts, last = content if isinstance(content, list) else [_part(content)]
        takers[-1]["content"] = [*parts, last | {CACHE_MARK: EXPLICIT}]
    elif fixed.characters:
        opening, rest = prompt.text[: fixed.characters], prompt.text[fixed.characters :]
        turns[0]["content"] = [_part(opening) | {CACHE_MARK: EXPLICIT}, _part(rest)]
    return turns


def _part(text: object) -> Body:
    return {"type": "text", "text": text}
