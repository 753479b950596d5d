"""All that the command writes. Results go to standard output, and the rest to standard error."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer
from pydantic_core import to_jsonable_python

from casebook.errors import CasebookError

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_WIDTH = 160


def say(text: str, *, err: bool = False) -> None:
    """Prints text, with control characters and direction overrides escaped as in JSON."""
    typer.echo(_UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode(), err=err)


def note(text: str) -> None:
    say(text, err=True)


def say_json(document: object) -> None:
    say(json.dumps(to_jsonable_python(document), ensure_ascii=False, indent=2))


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def one_line(text: str) -> str:
    """Shortens text to a line. It keeps the end, where a worked solution has its answer."""
    line, half = " ".join(text.split()), _LINE_WIDTH // 2
    return line if len(line) <= _LINE_WIDTH else f"{line[:half]} … {line[-half:]}"


@contextmanager
def refusals_as_one_line() -> Iterator[None]:
    try:
        yield
    except CasebookError as error:
        note(f"Error: {error.message}")
        sys.exit(1)
