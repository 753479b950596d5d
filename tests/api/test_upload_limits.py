"""A small upload can stand for a huge table."""

import json

import numpy as np
import psutil
import pyarrow as pa
import pytest

from casebook.schemas import limits
from tests.datasets.files import parquet, with_parts, workbook
from tests.support.service import ok, refusal
from tests.support.tickets import job_body

TABLE = [["text", "label"], ["a", "b"]]
WIDE = {f"f{number}": "x" for number in range(limits.FIELDS + 1)}


def long_lists():
    """Ten million numbers, which take 400 MB as Python's objects."""
    numbers = pa.array(np.full(10_000_000, 1000, dtype="int16"))
    return parquet({"a": pa.ListArray.from_arrays([0, len(numbers)], numbers)})


def repeated_cell():
    """One string of 30 kB, of which each of 15,000 cells gets a copy."""
    cells = '<row><c t="s"><v>0</v></c></row>' * 15_000
    parts = {
        "xl/sharedStrings.xml": f"<sst><si><t>{'a' * 30_000}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
    }
    return with_parts(workbook(TABLE), parts)


def tiny_values():
    return '[{"a": [' + "{}," * 6_000_000 + "{}]}]"


def long_header():
    """Each stored row repeats the names of its fields."""
    return "a" * 100_000 + ",b\n" + "1,2\n" * 2_500


def upload(api, content):
    return api.post("/v1/datasets", files={"file": ("rows", content)})


@pytest.mark.parametrize("make", [long_lists, repeated_cell, tiny_values, long_header])
def test_a_file_that_outgrows_its_memory_is_refused_and_costs_the_api_none(api, monkeypatch, make):
    monkeypatch.setattr(limits, "READING_BYTES", 200 * limits.MB)
    monkeypatch.setattr(limits, "READING_BYTES_PER_BYTE", 0)
    content, process = make(), psutil.Process()
    before = process.memory_info().rss

    error = refusal(upload(api, content), 413)

    assert "200 MB of memory" in error["message"]
    assert process.memory_info().rss - before < 100 * limits.MB


def test_a_cell_far_from_the_table_is_named_as_a_cause(api):
    reply = upload(api, workbook(TABLE, cells={"XFD1048576": "stray"}))
    assert reply.is_client_error
    assert "stray cell" in reply.json()["error"]["message"]


def test_packed_files_within_the_limits_are_read(api):
    for content in (workbook(TABLE), parquet({"text": ["a"], "label": ["b"]})):
        dataset = ok(upload(api, content))["id"]
        assert api.every(f"/v1/datasets/{dataset}/rows") == [{"text": "a", "label": "b"}]


def test_a_row_has_a_limit_on_its_fields_however_it_is_sent(api, llm):
    replies = [
        api.post("/v1/datasets", json={"rows": [WIDE]}),
        api.post("/v1/datasets", json={"rows": [{"inner": WIDE}]}),
        api.post("/v1/datasets", json={"rows": [{name: "x"} for name in WIDE]}),
        api.post("/v1/jobs", json=job_body(llm, holdout=[WIDE])),
        api.post("/v1/jobs", json=WIDE),
        upload(api, json.dumps([WIDE])),
        upload(api, ",".join(WIDE) + "\n" + ",".join(WIDE.values())),
        upload(api, parquet({name: [1] for name in WIDE})),
    ]
    assert {refusal(reply, 413)["code"] for reply in replies} == {"too_many_fields"}
    ok(api.post("/v1/datasets", json={"rows": [dict(list(WIDE.items())[1:])]}))
