"""Tells a text that holds rows as JSON from one that only starts with a bracket."""

import re

LINE_SUFFIXES = (".jsonl", ".ndjson")
_JSON_START = re.compile(r"""\s*(\{\s*["'}]|\[\s*[\[\]{]|\["[^\r\n]*\][ \t]*[\r\n]+\[")""")
_COMMENTS = re.compile(r"(?:\s*+(?://|#)[^\r\n]*+)*+")


def is_json(text: str, filename: str) -> bool:
    """`filename` is in lower case."""
    # JSON under a comment is refused as JSON, and not misread as a table.
    comments = _COMMENTS.match(text)
    if _JSON_START.match(text, comments.end() if comments else 0):
        return True
    return filename.endswith((".json", *LINE_SUFFIXES)) and bool(re.search(r"(?m)^\s?[\[{]", text))
