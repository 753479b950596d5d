import csv
import json
import os
import shlex
import signal
from itertools import permutations

import pytest

from app.cli.listed_inputs import listed_inputs
from app.cli.other_models import models_named
from app.datasets.files.delimited import read_delimited
from casebook.schemas.llm import LlmSpec
from tests.support.mock_llm import MockLlm, Response
from tests.support.tickets import ALL_ROWS, label_of, least_job, repeats

NEW = ALL_ROWS[200:230]
TYPED = ["Hello, where is my parcel today?", "Hi, I was charged twice", "Refund, please", "Help"]
WITH_THE_FIELDS_NAME = ["You never sent a call, text, or email", "Hi, it is late", "Refund me"]


@pytest.fixture(scope="module")
def model():
    with MockLlm(label_of) as mock:
        yield mock


@pytest.fixture(scope="module")
def source_job(api, model):
    return api.run(least_job(model))["id"]


@pytest.fixture
def job(served, source_job, model):
    model.requests.clear()
    model.behaviour = label_of
    return source_job


@pytest.fixture
def backlog(tmp_path):
    with (file := tmp_path / "backlog.csv").open("w", newline="") as opened:
        csv.writer(opened).writerows([["text"], *([row["text"]] for row in NEW)])
    return file


def predictions(file):
    with file.open(newline="") as opened:
        return [row["prediction"] for row in csv.DictReader(opened)]


def test_a_file_of_answers_or_a_table(casebook, job, backlog, tmp_path):
    labels, out = [row["label"] for row in NEW], tmp_path / "out.csv"

    written = casebook("predict", job, backlog, "-o", out)

    assert (written.code, written.out, predictions(out)) == (0, "", labels)
    assert "at most 30" in written.err
    assert "30 of 30 rows are answered" in written.err
    job_id = written.err.split("Job ")[1].split()[0]
    heading, *lines = casebook("output", job_id).out.splitlines()
    assert heading.split() == ["INPUT", "ANSWER", "CONFIDENCE", "SOURCE"]
    assert [line.split()[-3::2] for line in lines] == [[label, "model"] for label in labels]
    assert casebook("output", job_id, "--format", "csv").out.encode() == out.read_bytes()
    assert casebook("output", job_id, "-o", as_lines := tmp_path / "out.jsonl").code == 0
    assert json.loads(as_lines.read_text().splitlines()[0])["prediction"] == labels[0]
    assert "rows to answer" in casebook("output", job_id, "-o", backlog).refusal
    assert f"casebook output {job_id}" in casebook("show", job_id).out


def test_a_row_that_is_too_long_does_not_hold_up_the_others(casebook, job, backlog, tmp_path):
    backlog.write_text(backlog.read_text() + "log " * 50_000)

    assert casebook("predict", job, backlog, "-o", out := tmp_path / "out.csv").code == 0

    assert predictions(out) == [*(row["label"] for row in NEW), ""]
    assert "value_too_long: " in out.read_text().splitlines()[-1]


def test_ctrl_c_loses_nothing_and_says_how_to_go_on(casebook, job, model, backlog, tmp_path):
    def interrupting(request):
        if model.requests[0] is request:
            os.kill(os.getpid(), signal.SIGINT)
        return Response(label_of(request), delay=1)

    model.behaviour = interrupting
    (out := tmp_path / "my answers.csv").write_text("as it was")

    stopped = casebook("predict", job, backlog, "-o", out)

    assert (stopped.code, out.read_text()) == (130, "as it was")
    model.behaviour = label_of
    _, *go_on = shlex.split(stopped.err.split("To go on:")[1])
    assert casebook(*go_on).code == 0
    assert predictions(out) == [row["label"] for row in NEW]
    assert (len(model.requests), repeats(model)) == (len(NEW), 0)


def test_what_could_not_be_written_is_refused_before_any_call(
    casebook, job, model, backlog, tmp_path
):
    (link := tmp_path / "link.csv").symlink_to(backlog)
    (other := tmp_path / "other.csv").write_text("body\nWhere is my parcel?\n")
    causes = {
        backlog: "rows to answer",
        link: "rows to answer",
        tmp_path: "not a regular file",
        tmp_path / "no" / "out.csv": "cannot be written",
        tmp_path / "out.xlsx": "CSV or JSONL",
    }

    for out, cause in causes.items():
        assert cause in casebook("predict", job, backlog, "-o", out).refusal
    assert "no field 'text'" in casebook("predict", job, other).refusal
    assert casebook("predict", job, backlog, "--estimate", "--json").json["calls"] == len(NEW)
    assert model.requests == []


def test_a_list_with_no_header_keeps_its_first_line(casebook, job, tmp_path):
    (file := tmp_path / "list.txt").write_text("\n".join([*TYPED, "", TYPED[0], "", ""]))

    printed = casebook("predict", job, file, "--json").json

    assert [row["text"] for row in printed["output"]] == [*TYPED, "", TYPED[0]]
    assert printed["output"][-2]["error"]["code"] == "empty_input"
    assert printed["usage"]["calls"] == len(TYPED)


@pytest.mark.parametrize(
    ("name", "content", "inputs"),
    [
        ("a.txt", "\ufeffText\r\nHi, you\r\n\r\nBye\r\n", ["Hi, you", "", "Bye"]),
        ("a.csv", '"Hi, where is it?"\n\nBye\n', ["Hi, where is it?", "", "Bye"]),
        ("a.txt", "[URGENT] Help\n{name} is shown\n", ["[URGENT] Help", "{name} is shown"]),
        *(("a.txt", "\n".join(lines), list(lines)) for lines in permutations(WITH_THE_FIELDS_NAME)),
        ("a.txt", "Hello\nText\nBye\n", ["Hello", "Text", "Bye"]),
        ("a.txt", '["Hi", "Bye"]\n', None),
        ("a.txt", "id,text\n1,Hi\n", None),
        ("a.txt", "Where is it?\t1\nBye\t2\n", None),
        ("a.txt", '{"text": "Hi"}\n', None),
        ("a.csv", "body\nWhere is it?\n", None),
        ("a.csv", "Where is it?,web\nBye,mail\n", None),
        ("a.csv", "Where is my parcel now today;web\nBye;mail\n", None),
        ("a.csv", "The tickets of the last week\ntext\nHi\n", None),
    ],
)
def test_only_a_list_is_read_as_one(tmp_path, name, content, inputs):
    (file := tmp_path / name).write_bytes(content.encode())

    assert listed_inputs(file, "text", None) == inputs


@pytest.mark.parametrize(
    ("above", "lines"),
    [([], TYPED), (["Open tickets", ""], ["Hi", "Bye"]), (["Exported,today"], ["Hi", "ticket"])],
)
def test_one_column_may_have_unquoted_commas_or_a_title(above, lines):
    rows = read_delimited("\n".join([*above, "text", *lines]))

    assert [row for _, row in rows] == [{"text": line} for line in lines]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ('\ntext\n\nHi\n""\n \nBye\n\n\n', ["", "Hi", "", "", "Bye"]),
        ('text\r\nHi\r\n""\r\n', ["Hi", ""]),
        ("text\r\r\nHi\r\r\nBye\r\r\n", ["Hi", "Bye"]),
        ('text,label\nHi,a\n\n""\n,\nBye,b\n', ["Hi", "Bye"]),
        ('text\n"{""a"": 1}"\n\n""\n"{""a"": 2}"\n', ['{"a": 1}', '{"a": 2}']),
    ],
)
def test_only_a_table_that_can_have_no_answers_keeps_its_empty_rows(content, values):
    assert [row["text"] for _, row in read_delimited(content)] == values


def test_another_model_on_the_jobs_server_keeps_that_servers_limits(model):
    limits = {"concurrency": 2, "requests_per_minute": 30, "timeout": 600}
    own = LlmSpec(base_url=model.url, model="old", max_output_tokens=9, **limits)

    [here] = models_named(lambda: own, None, ["new"], [])
    [elsewhere] = models_named(lambda: own, f"{model.url}/other", ["new"], [])

    kept = LlmSpec(**here).replace(api_key=None)
    assert kept.model_dump() == LlmSpec(base_url=model.url, model="new", **limits).model_dump()
    assert limits.keys().isdisjoint(elsewhere)
