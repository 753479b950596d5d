"""Reads the tags in a reply, and compares them in any order."""

import re
from collections.abc import Sequence

from casebook.prompting.fields import are_keys
from casebook.prompting.options import Options, literal
from casebook.prompting.tags import join_tags, split_tags
from casebook.reading import phrases
from casebook.reading.choices import match_option, read_option
from casebook.reading.labels import label_set
from casebook.reading.text import canonical, plain_characters, unwrap

_CONJUNCTION = phrases.compiled(rf"[&/+]|{phrases.AND}")
_AND = re.compile(r"(?:^| )and ")
_DOUBT = phrases.compiled(rf"(?<!\A){phrases.OR}(?!\Z)")
_BULLET = re.compile(r"\A(?:[-*•]|\d{1,2}[.)]) ")
_NOTHING = ("none", "no tags", "no labels", "no tags apply", "n/a")
_MOST_TAGS = 200


def tag_set(text: str, known: Sequence[str], options: Options | None = None) -> frozenset[str]:
    """Equal for answers that hold the same tags."""
    items = tags_as_written(text, known)
    return frozenset(_known(tag, known, options) or canonical(tag) for tag in items)


def tags_as_written(text: str, known: Sequence[str]) -> list[str]:
    return [] if canonical(text) in _NOTHING else _rejoined(split_tags(text, known), known)


def regrouped(answer: str, expected: str) -> str:
    """A list without known tags, in which a comma or an `and` splits only what `expected` does."""
    wanted = split_tags(expected)
    whole = set(map(canonical, wanted))
    items: list[str] = []
    for item in _rejoined(split_tags(answer), wanted):
        items += [item] if canonical(item) in whole else _AND.split(item)
    return join_tags([item.strip() for item in items if item.strip()])


def _rejoined(items: list[str], tags: Sequence[str]) -> list[str]:
    """The items, with those put together again that are one of `tags` split at its commas."""
    split = [(split_tags(tag), tag) for tag in tags if "," in tag or ";" in tag]
    for parts, tag in sorted(split, key=lambda each: -len(each[0])):
        wanted = list(map(_bare, parts))
        for start in range(min(len(items), _MOST_TAGS) if len(parts) > 1 else 0):
            if list(map(_bare, items[start : start + len(parts)])) == wanted:
                items = [*items[:start], tag, *items[start + len(parts) :]]
    return items


def _bare(item: str) -> str:
    return canonical(_BULLET.sub("", item).strip("\"'“”*`"))


def read_tags(text: str, known: Sequence[str], options: Options | None) -> list[str]:
    """The tags that a reply gives. One that the task does not know is kept, and counts as wrong."""
    if canonical(text) in _NOTHING and not _known(text, known, options):
        return []
    is_list = text.startswith("[")
    if is_list and literal(text) is None:
        text = plain_characters(text)
    items = split_tags(text if is_list or not known else unwrap(text), known)[:_MOST_TAGS]
    tags = [tag for item in _rejoined(items, known) for tag in _in_item(item, known, options)]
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
