"""Turns a file's bytes into text, or refuses them where the encoding would be a guess."""

import codecs
import re
from io import BytesIO
from itertools import islice
from typing import NamedTuple

import chardet
from bs4.dammit import UnicodeDammit

from app.datasets.values import quoted
from casebook.errors import Invalid

_UNAIDED = ("utf-8", "utf-16le", "utf-16be", "cp1252")
_NO_TEXT = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_SAMPLE = 10_000
_FOREIGN_WORD = re.compile(r"[^\0-\x7f\xa0]{4,}|(?<![A-Za-z])[^\0-\x7f\xa0]{2,}(?![A-Za-z])")
_ACCENTED_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]*")
_WORDS_TO_JUDGE = 20
"""With fewer accented words than this, a detector takes much Windows-1252 for something else."""
_ADVICE = (
    "Send it saved as UTF-8, or name its `encoding` in the upload (--encoding in the command), "
    "such as cp1251, gbk or cp1252."
)


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(content: bytes, encoding: str | None) -> Decoded:
    """Turns a file's bytes into text.

    With no `encoding`, it is UTF-8, UTF-16 with a byte-order mark, or Windows-1252.
    """
    if encoding is not None:
        return _decoded_as(content, encoding)
    if content in _NO_TEXT:
        return Decoded("", "utf-8")
    read = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text, used = read.unicode_markup or "", read.original_encoding or ""
    is_guess = read.contains_replacement_characters or used not in _UNAIDED
    if is_guess or used == "cp1252":
        _check_not_damaged(content)
    if is_guess or (used == "cp1252" and (not _is_western(text) or _is_other_latin(content))):
        message = f"The file is not text in UTF-8, UTF-16 or Windows-1252. {_ADVICE}"
        raise Invalid("unreadable_text", message, "encoding")
    return Decoded(text, codecs.lookup(used).name)


def _decoded_as(content: bytes, encoding: str) -> Decoded:
    try:
        name = codecs.lookup(encoding).name
        if name not in _NOT_FOR_FILES:
            return Decoded(content.decode(name).removeprefix("\ufeff"), name)
    except UnicodeDecodeError as error:
        message = f"The file is not {quoted(encoding)}: {_bad_byte(error)}. {_ADVICE}"
        raise Invalid("unreadable_text", message, "encoding") from None
    except (LookupError, ValueError):
        pass
    message = f"{quoted(encoding)} is no encoding of text. Name one such as utf-8, cp1251 or gbk."
    raise Invalid("invalid_field", message, "encoding")


def _check_not_damaged(content: bytes) -> None:
    """Refuses a file that is UTF-8 but for a few bytes. Other text is seldom UTF-8 by chance."""
    runs = [found[0] for found in islice(_NOT_ASCII.finditer(content), _SAMPLE)]
    valid = sum(len(run.decode(errors="ignore").encode()) for run in runs)
    if 2 * valid < sum(map(len, runs)):
        return
    try:
        content.decode()
    except UnicodeDecodeError as error:
        message = f"The file is UTF-8, but damaged: {_bad_byte(error)}. Retype that character."
        raise Invalid("unreadable_text", message) from None


def _bad_byte(error: UnicodeDecodeError) -> str:
    line = len(error.object[: error.start + 1].splitlines())
    return f"line {line} has the byte 0x{error.object[error.start]:02X}, which cannot stand there"


def _is_western(text: str) -> bool:
    """Whether accents stand among plain letters. Another script, misread, is words of accents."""
    runs = islice(re.finditer(r"[^\0-\x7f]+", text), _SAMPLE)
    sample = " ".join(text[max(run.start() - 1, 0) : run.end() + 1] for run in runs)
    words = [word for word in _FOREIGN_WORD.findall(sample) if any(map(str.isalpha, word))]
    foreign = sum(map(len, words))
    return foreign < 4 or 2 * foreign < sum(not each.isascii() for each in sample)


def _is_other_latin(content: bytes) -> bool:
    """Whether a detector finds an encoding such as Windows-1250, which reads it differently."""
    lines = (line for line in BytesIO(content) if not line.isascii())
    sample = b"".join(islice(lines, _SAMPLE))[: 10 * _SAMPLE]
    if len(set(_ACCENTED_WORD.findall(sample))) < _WORDS_TO_JUDGE:
        return False
    detected = chardet.detect(sample)["encoding"] or "cp1252"
    return sample.decode(detected, "replace") != sample.decode("cp1252")
