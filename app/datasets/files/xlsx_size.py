"""Measures a workbook before it is opened.

A small file can stand for a huge table: it is zipped, cells share their strings, and the reader
lays out every cell between the first and the last.
"""

import re
import zipfile
import zlib
from typing import BinaryIO
from xml.parsers import expat

from app.datasets.files.sizes import check_bytes
from casebook.errors import Invalid, TooLarge
from casebook.schemas import limits

_CELL_BYTES = 32
"""What the reader allocates for a cell, empty or not."""
_ADDRESS = re.compile(r"([A-Z]{1,7})([0-9]{1,10})")
_UNPACKED = "Unpacked, the workbook"


def check_workbook(file: BinaryIO) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            _check_parts(archive)
    except (
        zipfile.BadZipFile,
        zlib.error,
        expat.ExpatError,
        EOFError,
        OSError,
        LookupError,
        RuntimeError,
        ValueError,
    ) as error:
        raise broken_workbook(error) from None


def broken_workbook(error: Exception) -> Invalid:
    return Invalid(
        "broken_file", f"The workbook cannot be read ({error!s:.200}). Save it again, or as CSV."
    )


def _check_parts(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():
        raise Invalid(
            "unsupported_file",
            "The file is a zip archive, but no XLSX workbook. Unpack it, or save it as XLSX.",
        )
    # zipfile holds each part to the size that it declares.
    check_bytes(sum(part.file_size for part in archive.infolist()), _UNPACKED)
    tally = _Tally()
    for part in sorted(archive.infolist(), key=lambda part: not _is_strings(part)):
        with archive.open(part) as stream:
            content = stream.read(part.file_size + 1)
        if _is_strings(part) or b"sheetData" in content:
            tally.read(content)


def _is_strings(part: zipfile.ZipInfo) -> bool:
    return part.filename.lower().endswith("sharedstrings.xml")


class _Tally:
    """Follows a workbook's XML, and refuses it at the first cell that is past a limit."""

    def __init__(self) -> None:
        self.strings: list[int] = []
        """The length of each shared string."""
        self.characters = 0
        self.row = self.column = self.height = self.width = 0
        self.shared = False
        self.text: list[str] = []

    def read(self, xml: bytes) -> None:
        self.row = self.column = self.height = self.width = 0
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self.text.append
        parser.Parse(xml, True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif tag == "c":
            self.shared = attributes.get("t") == "s"
            self.column += 1
            if "r" in attributes:
                self.row, self.column = _position(attributes["r"])
        elif tag in ("v", "is", "si"):
            self.text.clear()

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "si":
            self.strings.append(sum(map(len, self.text)))
        elif tag in ("v", "is"):
            self._fill()
            if self.shared and self.text:
                self.characters += self.strings[int("".join(self.text))]
                check_bytes(self.characters, _UNPACKED)

    def _fill(self) -> None:
        self.height, self.width = max(self.height, self.row), max(self.width, self.column)
        if self.height * self.width * _CELL_BYTES > limits.DATASET_BYTES:
            raise TooLarge(
                "sheet_too_large",
                f"With the value at row {self.row:,}, column {self.column:,}, a sheet spans more "
                f"than {limits.DATASET_BYTES // _CELL_BYTES:,} cells. "
                "Delete any stray cell far from the table, or save the table as CSV.",
            )


def _position(address: str) -> tuple[int, int]:
    """The row and column of `B7`: (7, 2)."""
    found = _ADDRESS.fullmatch(address.upper())
    if not found:
        raise ValueError(f"no such cell: {address!r}")
    column = 0
    for letter in found[1]:
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(found[2]), column
