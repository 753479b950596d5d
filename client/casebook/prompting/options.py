"""The options of a multiple-choice question, in the shapes that datasets write them."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

_KEYED = re.compile(r"\s*\(?([A-Za-z])\s?[).:]\s*(.*)", re.DOTALL)
_KEY_IN_TEXT = re.compile(r"(?:^[ \t]{0,8}\(?([A-Za-z])[).:]|(?<!\S)\(?([A-Za-z]) ?\))", re.M)
_QUOTED = r"""(?:'(?:[^'\\\n]|\\['"\\nt])*'|"(?:[^"\\\n]|\\['"\\nt])*"|-?\d+(?:\.\d+)?)"""
_PYTHON_LITERAL = re.compile(rf"[\[{{]\s*{_QUOTED}(?:\s*[,:]\s*{_QUOTED})*\s*[\]}}]")


@dataclass(frozen=True)
class Options:
    field: str
    texts: dict[str, str]
    """Each option's text by its key, which is a letter as a rule."""
    keyed: bool
    """The keys stand in the data. Otherwise they are given by position."""
    column_keys: tuple[str, ...] = ()
    """What the options' columns are called, where the answers number them in another way."""

    def as_lines(self) -> str:
        return "\n".join(f"{key}) {text}" for key, text in self.texts.items())


def parse_options(field: str, value: object, labels: Sequence[str]) -> Options | None:
    """Reads options from a list, an object, either of those written as text, or lettered text."""
    if isinstance(value, str):
        value = literal(value.strip()) or _lettered(value)
    if isinstance(value, dict):
        keys, texts = value.get("label"), value.get("text")
        if isinstance(keys, list) and isinstance(texts, list):  # as ARC and CommonsenseQA have it
            value = dict(zip(map(str, keys), texts, strict=False))
        if len(value) > 1 and all(len(str(key)) == 1 and str(key).isalnum() for key in value):
            return Options(field, {str(k): str(v).strip() for k, v in value.items()}, keyed=True)
    if isinstance(value, list) and 1 < len(value) <= len(ascii_uppercase):
        return _from_list(field, [str(item).strip() for item in value], labels)
    return None


def _from_list(field: str, items: list[str], labels: Sequence[str]) -> Options:
    keyed = {found[1].upper(): found[2] for found in map(_KEYED.match, items) if found}
    if "".join(keyed) == ascii_uppercase[: len(items)]:
        return Options(field, keyed, keyed=True)
    keys = _positions(labels, len(items)) or list(ascii_uppercase)
    return Options(field, dict(zip(keys, items, strict=False)), keyed=False)


def column_options(columns: dict[str, object], labels: Sequence[str]) -> Options | None:
    """Reads options from a column each, given by the last character of its name."""
    options = parse_options("", columns, labels)
    keys = _positions(labels, len(columns))
    if options is None or keys in ([], sorted(columns)):
        return options
    texts = dict(zip(keys, map(options.texts.__getitem__, sorted(columns)), strict=True))
    return Options("", texts, keyed=True, column_keys=tuple(sorted(columns)))


def _positions(labels: Sequence[str], count: int) -> list[str]:
    """The labels if they count the options, from 0 as in MMLU or from 1. Otherwise nothing."""
    positions = [[str(first + n) for n in range(count)] for first in (0, 1)]
    return sorted(labels) if sorted(labels) in positions else []


def literal(text: str) -> object:
    """A list or object that was saved in a cell, by Python or as JSON."""
    try:
        if _PYTHON_LITERAL.fullmatch(text):
            return ast.literal_eval(text)
        return json.loads(text) if text.startswith(("[", "{")) else None
    except (ValueError, SyntaxError, RecursionError):
        return None


def _lettered(text: str) -> dict[str, str]:
    """The last run of `A) … B) …` in a text."""
    run: list[re.Match[str]] = []
    best = run
    for found in _KEY_IN_TEXT.finditer(text):
        position = ascii_uppercase.index((found[1] or found[2]).upper())
        if position == 0:
            run = [found]
        elif position == len(run):
            run.append(found)
            best = run
    ends = [found.start() for found in best[1:]] + [len(text)]
    return {
        key: text[found.end() : end].strip(" \n,;").partition("\n")[0]
        for key, found, end in zip(ascii_uppercase, best, ends, strict=False)
    }
