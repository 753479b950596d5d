"""Finds a value in a row, by its field's name or by a dotted path."""

import json
import re
from collections.abc import Iterable
from itertools import dropwhile

from casebook.prompting.conversation import INSTRUCTING, Turn, text_of, turns_in
from casebook.prompting.options import literal
from casebook.prompting.structured import parse_json
from casebook.prompting.text import fold
from casebook.schemas import limits
from casebook.schemas.values import Row

CHAT_PARTS = ("input", "dialogue", "user", "answer")
"""The steps that a path can take into a list of turns, besides an index."""

_INDEX = re.compile(r"-?[0-9]{1,9}")
_OPENING = re.compile(r"\s*[\[{]\s*(?P<python>')?")
_ABSENT = object()


def find_field(names: Iterable[str], wanted: str) -> str | None:
    """The name that is `wanted`, exactly or else but for letter case and stray spaces."""
    names = list(names)
    if wanted in names:
        return wanted
    return next((name for name in names if fold(name) == fold(wanted)), None)


def as_text(value: object) -> str:
    """Text as typed, null as nothing, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def field_value(row: Row, wanted: str | None) -> object:
    """The value of a field, or at a dotted path. None if the row has neither."""
    found = _ABSENT if wanted is None else _lookup(row, wanted)
    return None if found is _ABSENT else found


def has_field(row: Row, wanted: str) -> bool:
    return _lookup(row, wanted) is not _ABSENT


def parsed(value: object) -> object:
    """The list or object that a cell holds as text. Any other value stays as it is."""
    if not isinstance(value, str) or not (opening := _OPENING.match(value)):
        return value
    found = literal(value.strip()) if opening["python"] else parse_json(value)
    return value if found is None else found


def is_system(turn: Turn) -> bool:
    return turn["role"] in INSTRUCTING


def _lookup(row: Row, wanted: str) -> object:
    if wanted in row:
        return row[wanted]
    if 0 < wanted.count(".") < limits.JSON_DEPTH:
        return _follow(row, wanted.split("."))
    name = find_field(row, wanted)
    return _ABSENT if name is None else row[name]


def _follow(value: object, steps: list[str]) -> object:
    if not steps or value is _ABSENT:
        return value
    inner = parsed(value)
    if isinstance(inner, dict):
        # The longest name first, so that a key which holds a dot wins over a path.
        keys = list(map(str, inner))
        for length in range(len(steps) if "." in "".join(keys) else 1, 0, -1):
            name = find_field(keys, ".".join(steps[:length]))
            found = _follow(inner.get(name, _ABSENT), steps[length:])
            if found is not _ABSENT:
                return found
        return _reply(inner) if steps == ["answer"] else _ABSENT
    if isinstance(inner, list) and _INDEX.fullmatch(steps[0]):
        index = int(steps[0])
        return _follow(inner[index], steps[1:]) if -len(inner) <= index < len(inner) else _ABSENT
    turns = turns_in(value)
    is_chat = isinstance(value, str) or turns is value
    return _follow(_chat_part(turns, steps[0]), steps[1:]) if is_chat else _ABSENT


def _chat_part(turns: list[Turn], part: str) -> object:
    """Finds a named part of a chat.

    Parts go by role and not by position, so a chat may be served with or without its answer.
    """
    asked = turns[:-1] if turns[-1]["role"] == "assistant" else turns
    if part == "input":
        return asked or _ABSENT
    if part == "dialogue":
        return list(dropwhile(is_system, turns)) or _ABSENT
    if part == "user":
        said = list(dropwhile(is_system, asked))
        is_single = [turn["role"] for turn in said] == ["user"]
        return text_of(said[0].get("content")) if is_single else _ABSENT
    return _reply(turns[-1]) if part == "answer" else _ABSENT


def _reply(turn: Turn) -> object:
    """An assistant's text, or its calls' arguments. A weight of 0 marks a turn not to learn."""
    if turn.get("role") != "assistant" or turn.get("weight") == 0:
        return _ABSENT
    calls = turn.get("tool_calls") or [{"function": turn.get("function_call")}]
    found = [_follow(call, ["function", "arguments"]) for call in _as_list(calls)]
    arguments = [parsed(each) for each in found if each is not _ABSENT]
    if not arguments:
        return text_of(turn.get("content"))
    return arguments if len(arguments) > 1 else arguments[0]


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
