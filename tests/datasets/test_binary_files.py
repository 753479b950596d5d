import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from casebook.errors import CasebookError
from casebook.schemas import limits
from tests.datasets.files import parquet, read, refusal, workbook

TABLE = [["text", "label"], ["a", "b"]]


def test_a_sheet_reads_like_its_csv():
    cells = [7, 0.1 + 0.2, "007", True, date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), None]
    book = workbook([["Title"], [], [None, *"abcdefg"], [None, *cells]])
    texts = ["7", "0.3", "007", "TRUE", "2024-02-01", "2024-02-01 09:30:00", ""]
    assert read(book, "wrong.csv") == [dict(zip("abcdefg", texts, strict=True))]


def test_the_one_sheet_with_a_table_is_read():
    assert read(workbook([], [["Notes"], ["Read me"]], TABLE)) == [{"text": "a", "label": "b"}]
    assert refusal(workbook(TABLE, TABLE)).code == "ambiguous_file"
    assert refusal(workbook([])).code == "empty_dataset"


def test_a_message_names_the_row_that_excel_shows():
    assert refusal(workbook([[], [], ["a", "a"], [1, 2]])).message.startswith("Row 3 ")


def test_parquet_values_become_json():
    columns = {"n": [7], "day": [date(2024, 2, 1)], "price": [Decimal("1.10")]}
    columns |= {"options": [["a", "b"]], "more": [{"x": "y", "z": None}]}
    assert read(parquet(columns), "") == [
        {"n": 7, "day": "2024-02-01", "price": "1.10"}
        | {"options": ["a", "b"], "more": {"x": "y", "z": None}}
    ]
    assert refusal(parquet({"a": [1.0, float("nan")]})).message.startswith("Row 1, field 'a'")
    assert refusal(parquet({"a": [b"\xff"]})).code == "invalid_value"


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_parquet_text_is_read_in_any_encoding(encoding):
    file = parquet({"a": ["tea", "team"]}, use_dictionary=False, column_encoding=encoding)
    assert read(file) == [{"a": "tea"}, {"a": "team"}]


@pytest.mark.parametrize(
    "cell", ["a" * 30_000, ["a" * 30_000], {"a": "a" * 30_000}], ids=["text", "list", "struct"]
)
def test_parquet_is_measured_unpacked(monkeypatch, cell):
    monkeypatch.setattr(limits, "DATASET_BYTES", limits.MB)
    assert refusal(parquet({"a": [cell] * 50})).code == "dataset_too_large"


def test_parquet_rows_are_counted_first():
    assert refusal(parquet({"a": pa.nulls(500_001)})).code == "too_many_rows"


@pytest.mark.parametrize("make", [lambda: workbook(TABLE), lambda: parquet({"a": ["b"], "c": [1]})])
def test_a_damaged_file_gives_rows_or_a_refusal(make):
    whole, rng = make(), random.Random(0)
    assert refusal(whole[:-30]).code == "broken_file"
    for at in rng.sample(range(len(whole)), 150):
        try:
            outcome = read(whole[:at] + bytes([whole[at] ^ 0x15]) + whole[at + 1 :])
        except CasebookError as error:
            outcome = error.message
        assert outcome
