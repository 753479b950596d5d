"""Reads a file that lists inputs, one to a line. A table's header would take the first."""

import csv
import io
from itertools import pairwise
from pathlib import Path

from app.datasets.files.decoding import decode
from app.datasets.files.json_start import is_json
from app.datasets.prose import is_sentence
from casebook.prompting.lookup import parsed
from casebook.prompting.text import fold

_TITLE_LINES = 6


def listed_inputs(file: Path, field: str, encoding: str | None) -> list[str] | None:
    """The inputs, if the file is such a list. None if it is to be read as any dataset is.

    In a `.txt` file a line is an input, commas and all. A `.csv` file must have one column, and
    start with a sentence. A blank line is an empty input, so that the answers line up.
    """
    suffix = file.suffix.lower()
    if suffix not in (".txt", ".csv"):
        return None
    text = decode(file.read_bytes(), encoding).text.replace("\r\r\n", "\n").rstrip()
    lines = [line.strip() for line in io.StringIO(text, newline=None)]
    filled = list(filter(None, lines))
    if not filled or is_json(text, suffix) or isinstance(parsed(text), list):
        return None
    if suffix == ".txt" and fold(filled[0]) == fold(field):
        return lines[lines.index(filled[0]) + 1 :]
    opening = filled[: _TITLE_LINES + 1]
    if any(_heads_columns(line, below, field) for line, below in pairwise(opening)):
        return None
    if suffix == ".txt":
        return None if all("\t" in line for line in filled) else lines
    return None if any(_names(line, field) for line in opening) else _only_column(text)


def _heads_columns(line: str, below: str, field: str) -> bool:
    """Whether it is a table's header that has the field, and not an input that has that word."""
    for separator in ",;\t|":
        cells = line.split(separator)
        is_table = separator in line and separator in below
        if is_table and not any(map(is_sentence, cells)) and any(_names(c, field) for c in cells):
            return True
    return False


def _names(cell: str, field: str) -> bool:
    return fold(cell.strip(' "')) == fold(field)


def _only_column(text: str) -> list[str] | None:
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), strict=True))
    except csv.Error:
        return None
    filled = [cells for cells in rows if "".join(cells).strip()]
    has_one_column = all(len(cells) == 1 for cells in filled) and not any(
        all(separator in cells[0] for cells in filled) for separator in ";\t|"
    )
    if filled and has_one_column and is_sentence(filled[0][0].strip()):
        return ["".join(cells) for cells in rows]
    return None
