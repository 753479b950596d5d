"""Excel workbooks. Every cell becomes text, so that a sheet reads like its CSV."""

from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import islice
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from app.datasets.files.table import HEAD, Line, filled, table_rows
from app.datasets.values import listed, quoted
from casebook.errors import Invalid
from casebook.schemas.values import Row


def read_xlsx(file: BinaryIO) -> Iterator[tuple[str, Row]]:
    try:
        _check_is_workbook(file)
        with CalamineWorkbook.from_filelike(file) as workbook:
            if name := _data_sheet(workbook):
                sheet = workbook.get_sheet_by_name(name)
                yield from table_rows(lambda: _lines(sheet))
    except (CalamineError, BadZipFile, NotImplementedError, OSError, ValueError) as error:
        raise Invalid(
            "broken_file",
            f"The workbook cannot be read ({error!s:.200}). Delete any stray cell far from the "
            "table, and save it again, or as CSV.",
        ) from None


def _check_is_workbook(file: BinaryIO) -> None:
    with ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise Invalid(
                "unsupported_file",
                "The file is a zip archive, but no XLSX workbook. Unpack it, or save it as XLSX.",
            )
    file.seek(0)


def _data_sheet(workbook: CalamineWorkbook) -> str | None:
    """The one visible sheet that holds a table. Others may be empty, or hold notes."""
    used, tables = [], []
    for sheet in workbook.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            head = list(islice(filled(_lines(workbook.get_sheet_by_name(sheet.name))), HEAD))
            if head:
                used.append(sheet.name)
            if sum(sum(map(bool, cells)) > 1 for _, cells in head) > 1:
                tables.append(sheet.name)
    choices = tables or used
    if len(choices) > 1:
        raise Invalid(
            "ambiguous_file",
            f"The workbook has data on several sheets: {listed(choices)}. "
            "Hide or delete all but one.",
        )
    return choices[0] if choices else None


def _lines(sheet: CalamineSheet) -> Iterator[Line]:
    if sheet.start is None:
        return
    name = quoted(sheet.name)
    for number, cells in enumerate(sheet.iter_rows(), 1):
        is_empty = cells.count("") == len(cells)
        yield Line(f"Row {number} of sheet {name}", [] if is_empty else list(map(_text, cells)))


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        # Excel keeps every number as a float, and shows 15 digits of it.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return date.isoformat(cell)
    return str(cell)
