"""Reads a file that lists inputs, one to a line. A table's header would take the first."""

import csv
import io
from pathlib import Path

from app.datasets.files.decoding import decode
from app.datasets.prose import is_sentence
from casebook.prompting.text import fold

_TITLE_LINES = 6


def listed_inputs(file: Path, field: str, encoding: str | None) -> list[str] | None:
    """The inputs, if the file is such a list. None if it is to be read as any dataset is.

    In a `.txt` file a line is an input, commas and all. A `.csv` file must have one column, and
    start with a sentence.
    """
    suffix = file.suffix.lower()
    if suffix not in (".txt", ".csv"):
        return None
    text = decode(file.read_bytes(), encoding).text
    lines = [line.strip() for line in io.StringIO(text, newline=None) if line.strip()]
    if not lines or lines[0][0] in "[{":
        return None
    if suffix == ".txt" and fold(lines[0]) == fold(field):
        return lines[1:]
    if any(_names(line, field) for line in lines[:_TITLE_LINES]):
        return None
    if suffix == ".txt":
        return None if all("\t" in line for line in lines) else lines
    return _only_column(text)


def _names(line: str, field: str) -> bool:
    """Whether it could be a header that has the field."""
    cells = (cell for separator in ",;\t|" for cell in line.split(separator))
    return any(fold(cell.strip(' "')) == fold(field) for cell in cells)


def _only_column(text: str) -> list[str] | None:
    try:
        rows = [
            cells
            for cells in csv.reader(io.StringIO(text, newline=""), strict=True)
            if "".join(cells).strip()
        ]
    except csv.Error:
        return None
    has_one_column = all(len(cells) == 1 for cells in rows) and not any(
        all(separator in cells[0] for cells in rows) for separator in ";\t|"
    )
    if rows and has_one_column and is_sentence(rows[0][0].strip()):
        return [cells[0] for cells in rows]
    return None
