"""The part of a model's output that is kept as its reply, and then read."""

import re
from collections.abc import Sequence

from casebook.reading.thinking import opening_thoughts
from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Prompt

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def stops_for(prompt: Prompt, llm: LlmSpec) -> tuple[str, ...]:
    """The texts that end a reply. Only a model that continues a text needs any."""
    return prompt.stop if prompt.format == "text" or llm.is_base_model else ()


def reply_text(output: str, stops: Sequence[str]) -> str:
    """What follows the thinking, up to the first stop."""
    kept, said = _after_thinking(output)
    for stop in filter(None, stops):
        said = said.partition(stop)[0]
    return (kept + said).rstrip()


def reaches_stop(output: str, stops: Sequence[str]) -> bool:
    _, said = _after_thinking(output)
    return any(stop in said for stop in filter(None, stops))


def is_still_thinking(output: str) -> bool:
    if THINK_CLOSE in output:
        return output.rpartition(THINK_CLOSE)[2].lstrip().startswith(THINK_OPEN)
    return opening_thoughts(output.lstrip())[1] is None


def storable(text: str) -> str:
    """The text without NUL and lone surrogates, which neither JSON nor a database keeps."""
    return _UNSTORABLE.sub("", text)


def _after_thinking(output: str) -> tuple[str, str]:
    """Any thinking in other tags than `<think>`, and then what the model said.

    That thinking is kept, since a caller's pattern may go by its tags. No stop ends it.
    """
    whole = "" if is_still_thinking(output) else output.rpartition(THINK_CLOSE)[2].lstrip()
    said = (opening_thoughts(whole)[1] or "").lstrip()
    return whole.removesuffix(said), said
