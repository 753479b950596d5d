"""Parses a file in a child process, whose memory is bounded and goes back to the system after.

A small packed file can stand for a huge table, and its own sizes do not show that.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import IO, TypeVar

from app.child import Child, Killed, OutOfMemory, OutOfTime
from casebook.errors import Invalid, TooLarge
from casebook.schemas import limits

T = TypeVar("T")

_SEND_LESS = (
    "Send fewer rows or shorter values. In a workbook, delete any stray cell far from the table."
)


def parse_in_child(parse: Callable[..., T], file: IO[bytes], *arguments: object) -> T:
    size = file.seek(0, os.SEEK_END)
    memory = limits.READING_BYTES + limits.READING_BYTES_PER_BYTE * size
    descriptor = file.fileno()
    file.flush()
    # The child shares the position of the file itself, which a buffered seek may not move.
    os.lseek(descriptor, 0, os.SEEK_SET)
    try:
        with Child(stdin=file) as child:
            parsing = partial(_parse_stdin, parse, *arguments)
            return child.call(parsing, limits.READING_SECONDS, memory)
    except OutOfMemory:
        cause = f"Unpacked, the dataset takes more than {memory // limits.MB:,} MB of memory"
        raise TooLarge("dataset_too_large", f"{cause}. {_SEND_LESS}") from None
    except OutOfTime:
        cause = f"The dataset takes more than {limits.READING_SECONDS} seconds to read"
        raise TooLarge("dataset_too_large", f"{cause}. {_SEND_LESS}") from None
    except Killed:
        # Native code aborts both on some damage and when it is denied a huge block of memory.
        cause = "The file is damaged, or far too large once unpacked"
        raise Invalid("broken_file", f"{cause}. {_SEND_LESS}") from None


def _parse_stdin(parse: Callable[..., T], *arguments: object) -> T:
    os.nice(5)
    return parse(sys.stdin.buffer, *arguments)
