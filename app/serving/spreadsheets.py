"""Keeps a CSV's text from being run as a formula."""

import re

from casebook.prompting.lookup import as_text

_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff]*[-=+@－＝＋＠]")
_NUMBER = re.compile(r" *[-+]([0-9]+([.,][0-9]+)*|\.[0-9]+)([eE][-+]?[0-9]+)?%? *")
_LINE = re.compile(r"[^\r\n]+")
_PART = re.compile(
    r"""(?:^|(?<=[;\t]))(?=(?:[^\S\t]|["\ufeff])*+(?:(?P<sign>[-+@－＋＠])|[=＝](?!>|=*+\s*+$)))"""
)
"""Where a part of a line starts as a formula does. An arrow and an underline are none."""
_CALL = re.compile(r"\S[(（]|\||![\w$]")
"""A call of a function or a program, or a reference to another file."""


def spreadsheet_text(value: object) -> str:
    """A cell's text, with an apostrophe wherever a formula would start. Numbers stay numbers."""
    text = as_text(value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return _LINE.sub(lambda line: _with_parts_marked(line[0]), text)


def _with_parts_marked(line: str) -> str:
    """A spreadsheet that splits on `;` or a tab cuts a cell there and at line ends, quoted or not.

    A bullet, a phone number or a mention starts with a sign too, so a sign counts only if a call
    follows it.
    """
    last_call = max((call.start() for call in _CALL.finditer(line)), default=-1)
    return _PART.sub(lambda part: "" if part["sign"] and part.start() > last_call else "'", line)
