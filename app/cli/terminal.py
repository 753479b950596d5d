"""All that the command writes. Results go to standard output, and the rest to standard error."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer

from casebook.errors import CasebookError

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def say(text: str, *, err: bool = False) -> None:
    """Control characters and direction overrides are escaped as in JSON, so that none is obeyed."""
    typer.echo(_UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode(), err=err)


def note(text: str) -> None:
    say(text, err=True)


def say_json(document: object) -> None:
    say(json.dumps(document, ensure_ascii=False, indent=2))


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@contextmanager
def refusals_as_one_line() -> Iterator[None]:
    try:
        yield
    except CasebookError as error:
        note(f"Error: {error.message}")
        sys.exit(1)
