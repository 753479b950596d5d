import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.datasets.files.read import open_rows
from casebook.errors import CasebookError


def read(content, name="rows.csv", encoding=None):
    content = content.encode() if isinstance(content, str) else content
    return list(open_rows(io.BytesIO(content), name, encoding).rows)


def refusal(content, name="rows.csv", encoding=None):
    with pytest.raises(CasebookError) as caught:
        read(content, name, encoding)
    return caught.value


def workbook(*sheets, cells=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for address, value in (cells or {}).items():
            sheet[address] = value
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_parts(book, parts):
    with zipfile.ZipFile(io.BytesIO(book)) as old:
        parts = {name: old.read(name) for name in old.namelist()} | parts
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in parts.items():
            new.writestr(name, content)
    return file.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), store_schema=False, **options)
    return file.getvalue()
