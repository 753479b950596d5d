"""Runs the tutorial's blocks as written, in one shell, and checks what each step leaves behind."""

import csv
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import inspect

from tests.support.mock_llm import MockLlm
from tests.support.servers import wait_until
from tests.support.service import ok, running
from tests.support.tickets import ALL_ROWS, LABELS, mostly_right

ROOT = Path(__file__).parents[1]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
ERASED = "I overpaid, can the extra go toward next month?"
STEP_ENDED = "-- the step has ended --"


def test_the_tutorial_runs_as_written(tmp_path):
    home = tmp_path / "home"
    with (
        MockLlm(mostly_right) as llm,
        # The mock stands in for the local model, which would take minutes.
        running(home=home, endpoints={"local": {"base_url": llm.url, "model": "mock"}}) as service,
        reader_of(service.url, tmp_path / "reader") as reader,
    ):
        api = service.api
        reader.follow("Set up")
        first = check_choosing(reader, api)
        check_promoting(reader, api, first)
        check_backlog(reader, api)
        revision = check_correcting(reader, api, llm, first)
        check_evaluating(reader, api, first, revision)
        check_erasing(reader, service, home)
        assert not reader.steps, "These steps were not run."


def check_choosing(reader, api):
    printed = reader.follow("Choose a prompt")
    job = newest(api, "optimize")
    result = api.result(job["id"])
    assert 0 < job["usage"]["calls"] <= job["spec"]["budget"]["max_calls"] == 480
    assert result["cascade"]
    assert objects_in(printed) == [
        {"advice": result["holdout"]["summary"], "recipe": result["recipe"]["description"]}
    ]
    assert job["id"] in reader.file("report.html").read_text(encoding="utf-8")
    return job["id"]


def check_promoting(reader, api, first):
    printed = reader.follow("Promote it")
    assert served(api) == first
    prediction, completion = objects_in(printed)
    assert prediction["answer"] == "shipping"
    assert 0.5 < prediction["confidence"] <= 1
    assert prediction["source"] in ("classifier", "both")
    assert "Input: My parcel has not arrived\nLabel:" in printed
    assert completion["reply"] in LABELS


def check_backlog(reader, api):
    reader.follow("Answer a backlog")
    newest(api, "predict")
    with reader.file("answers.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    tickets = (ROOT / "examples/new-tickets.txt").read_text(encoding="utf-8").splitlines()
    assert [row["text"] for row in rows] == tickets
    assert [row["prediction"] for row in rows[:2]] == ["billing", "shipping"]
    assert all(0 < float(row["confidence"]) <= 1 and row["source"] for row in rows)
    assert not any(row["error"] for row in rows)


def check_correcting(reader, api, llm, first):
    calls = len(llm.requests)
    printed = reader.follow("Correct the rows")
    job = newest(api, "revise")
    assert_quoted("Rows: 1 added, 1 fixed, 0 removed.", printed)
    rows = api.every(f"/v1/datasets/{job['spec']['dataset']}/rows")
    assert {"text": "Can you ship to a PO box?", "label": "feature"} in rows
    assert len(llm.requests) == calls
    assert served(api) == first
    return job["id"]


def check_evaluating(reader, api, first, revision):
    printed = reader.follow("Evaluate")
    job = newest(api, "evaluate")
    holdout = api.result(job["id"])["holdout"]
    assert job["spec"]["evaluate"] == revision
    assert (holdout["rows"], holdout["advice"]["rival"]) == (80, "current")
    assert holdout["summary"] in printed
    assert served(api) == revision
    assert f"casebook promote tickets {first}" in printed


def check_erasing(reader, service, home):
    api, db = service.api, service.context.db
    assert tables_with(ERASED, db)
    assert files_with(ERASED, home)

    printed = reader.follow("Erase a row")

    job = newest(api, "revise")
    assert (job["spec"]["changes"]["removed"], served(api)) == (1, job["id"])
    assert [each["id"] for each in api.every("/v1/jobs")] == [job["id"]]
    assert printed.count("Deleted ds_") == 2
    assert_quoted("No dataset holds this text.", printed)
    assert tables_with(ERASED, db) == []
    wait_until(lambda: not files_with(ERASED, home), what="the text to leave the service's files")
    kept = ALL_ROWS[0]
    assert tables_with(kept["text"], db)
    assert files_with(kept["text"], home)
    answered = ok(api.post("/v1/jobs/tickets/predictions", json={"inputs": [kept]}))
    assert answered["predictions"][0]["answer"] == kept["label"]


class Reader:
    """A shell that keeps its variables and its folder from one step to the next."""

    def __init__(self, shell, folder):
        self.shell, self.folder = shell, folder
        sections = re.split(r"^## (?:\d+\. )?", TUTORIAL, flags=re.MULTILINE)
        self.steps = [
            (section.partition("\n")[0], "".join(blocks))
            for section in sections
            if (blocks := re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
        ]

    def follow(self, heading):
        """Runs the next step, and gives all that it printed."""
        title, script = self.steps.pop(0)
        assert title == heading
        print(f"{{\n{script}}} < /dev/null; echo '{STEP_ENDED}'", file=self.shell.stdin, flush=True)
        printed = ""
        for line in self.shell.stdout:
            printed += line
            if STEP_ENDED in line:
                return printed
        raise AssertionError(f"A command of '{heading}' failed:\n{printed}")

    def file(self, name):
        [found] = self.folder.glob(f"*/{name}")
        return found


@contextmanager
def reader_of(url, folder):
    folder.mkdir()
    variables = {
        "CASEBOOK_URL": url,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(folder),
        "no_proxy": "*",
    }
    with subprocess.Popen(
        ["bash", "-euo", "pipefail"],
        cwd=ROOT,
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ) as shell:
        yield Reader(shell, folder)


def newest(api, kind):
    job = api.every("/v1/jobs")[0]
    assert (job["kind"], job["status"]) == (kind, "succeeded")
    return job


def served(api):
    return ok(api.get("/v1/aliases/tickets"))["job"]


def objects_in(printed):
    """Those that `jq` printed."""
    return list(map(json.loads, re.findall(r"^\{$.*?^\}$", printed, re.DOTALL | re.MULTILINE)))


def assert_quoted(line, printed):
    assert line in printed
    assert f"`{line}`" in TUTORIAL


def tables_with(text, db):
    with db.reading() as connection:
        return [
            table
            for table in inspect(connection).get_table_names()
            if text in repr([*map(tuple, connection.exec_driver_sql(f'SELECT * FROM "{table}"'))])
        ]


def files_with(text, home):
    # By another process: closing a file here would drop SQLite's locks on it.
    found = subprocess.run(["grep", "-rlF", text, home], capture_output=True, check=False)
    assert found.returncode in (0, 1), found.stderr
    return found.stdout.splitlines()
