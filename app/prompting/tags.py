"""Answers that are sets: several tags, or several options, in any order."""

import json
import re
from collections.abc import Sequence

from app.prompting import phrases
from app.prompting.choices import match_option, read_option
from app.prompting.fields import are_keys
from app.prompting.labels import label_set
from app.prompting.options import Options, literal
from app.prompting.text import canonical, unwrap

_SEPARATOR = re.compile(r"[;|\n、，；،]|,(?!\d{3}\b)")
_CONJUNCTION = phrases.compiled(rf"[&/+]|{phrases.AND}")
_DOUBT = phrases.compiled(rf"(?<!\A){phrases.OR}(?!\Z)")
_BULLET = re.compile(r"\A(?:[-*•]|\d{1,2}[.)]) ")
_NOTHING = ("none", "no tags", "no labels", "n/a")
_MOST_TAGS = 200


def string_list(text: str) -> list[str] | None:
    """The items of a list of strings that is written as JSON or by Python."""
    items = literal(text) if text.startswith("[") else None
    if isinstance(items, list) and all(isinstance(item, str) for item in items):
        return list(filter(None, map(str.strip, items)))
    return None


def split_tags(text: str, known: Sequence[str] = ()) -> list[str]:
    """The tags of an answer as the data or `join_tags` writes it."""
    if text.startswith("[") and isinstance(items := literal(text), list):
        return list(filter(None, (str(item).strip() for item in items)))
    if text in known:
        return [text]
    if are_keys(known) and re.fullmatch("[A-Z ]+", text) and set(text) <= {*known, " "}:
        return list(text.replace(" ", ""))
    return list(filter(None, map(str.strip, _SEPARATOR.split(text))))


def join_tags(tags: Sequence[str]) -> str:
    """With commas, or as JSON where commas would not read back."""
    joined = ", ".join(tags)
    reads_back = tags and split_tags(joined) == list(tags)
    return joined if reads_back else json.dumps(tags, ensure_ascii=False)


def tag_set(text: str, known: Sequence[str], options: Options | None = None) -> frozenset[str]:
    """Equal for answers that hold the same tags."""
    return frozenset(
        _known(tag, known, options) or canonical(tag) for tag in split_tags(text, known)
    )


def read_tags(text: str, known: Sequence[str], options: Options | None) -> list[str]:
    """The tags that a reply gives. One that the task does not know is kept, and counts as wrong."""
    if canonical(text) in _NOTHING and known and not _known(text, known, options):
        return []
    is_list = text.startswith("[")
    items = split_tags(text if is_list or not known else unwrap(text), known)[:_MOST_TAGS]
    tags = [tag for item in items for tag in _in_item(item, known, options)]
    return list(dict.fromkeys(tags))


def _in_item(item: str, known: Sequence[str], options: Options | None) -> list[str]:
    if tag := _known(item, known, options):
        return [tag]
    item = _BULLET.sub("", item)
    if not known:
        return [unwrap(item)]
    if tag := _known(item, known, options):
        return [tag]
    parts = filter(None, map(str.strip, _CONJUNCTION.split(item)))
    return [tag for part in parts for tag in _in_words(part, known, options)]


def _in_words(text: str, known: Sequence[str], options: Options | None) -> list[str]:
    """The tags in a phrase such as `The emotions are joy`."""
    if tag := _known(text, known, options):
        return [tag]
    if options or are_keys(known):
        options = options or Options("", dict.fromkeys(known, ""), keyed=True)
        return [read_option(options, text) or unwrap(text)]
    labels = label_set(known)
    named = labels.named_in(text)
    if len(set(named)) > 1 and not _DOUBT.search(text):
        return named
    return [labels.read(text) or labels.read(f"{text}.") or unwrap(text)]


def _known(text: str, known: Sequence[str], options: Options | None) -> str | None:
    return (options and match_option(options, text)) or label_set(known).match(text)
