"""A `Prompter` as a promptfoo prompt function."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from casebook._prompter import Prompter

__all__ = ["prompt_function"]

# What opens a tag or closes a comment, and what promptfoo would load as a file.
_SPECIAL = re.compile(r"\{(?=[{%#]|\Z)|(?<=#)\}|(?<=file):(?=//)")


def prompt_function(prompter: Prompter) -> Callable[[Mapping[str, Any]], list[Any]]:
    """The function for a `file://prompt.py:NAME` prompt. A test's `vars` are the input."""

    def prompt(context: Mapping[str, Any]) -> list[Any]:
        return list(with_texts(prompter.messages(context["vars"]), escaped))

    return prompt


def escaped(text: str) -> str:
    """promptfoo reads every text of a prompt as a Nunjucks template, even a function's."""
    return _SPECIAL.sub(r"{{ '\g<0>' }}", text)


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: with_texts(inner, change) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
