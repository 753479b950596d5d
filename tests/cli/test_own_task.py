"""The flags that bring a user's own prompt, scorer and teacher."""

import json
import re
import signal
import threading

import pytest

from app.settings import Settings
from app.store.context import Context
from app.store.jobs import totals
from tests.support.servers import wait_until
from tests.support.tickets import label_of, repeats

pytestmark = pytest.mark.usefixtures("served")

SCORER = """
import pathlib, signal, sqlite3
from app import HALF

db = sqlite3.connect(":memory:")

def grade(row, answer):
    print("a line that is not JSON")
    signal.alarm(0)
    if pathlib.Path(__file__).with_name("broken").exists():
        raise RuntimeError("the database is down")
    return db.execute("SELECT (? = ?) * ?", (answer, row["label"], HALF)).fetchone()[0]
"""


@pytest.fixture
def metric(tmp_path):
    (tmp_path / "app.py").write_text("HALF = 0.5")
    (tmp_path / "score.py").write_text(SCORER)
    return f"{tmp_path / 'score.py'}:grade"


def test_a_function_scores_the_job_and_is_given_again_to_resume(
    casebook, tickets, tiny, llm, metric, tmp_path
):
    llm.behaviour = label_of
    (tmp_path / "broken").touch()

    paused = casebook("run", tickets, *tiny, "--metric", metric)

    assert paused.code == 1 and "RuntimeError: the database is down" in paused.err
    [job] = re.findall(r"casebook resume (job_\w+) --metric", paused.err)
    assert "--metric" in casebook("resume", job).refusal
    (tmp_path / "broken").unlink()

    resumed = casebook("resume", job, "--metric", metric, "--json")

    assert resumed.json["result"]["holdout"]["selected"]["score"] == 0.5
    assert repeats(llm) == 0


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "FileNotFoundError"),
        ("def score(:", "SyntaxError"),
        ("import not_installed", "not_installed"),
        ("def other(row): pass", "no function named score"),
        ("def score(expected, predicted): pass", "by name: row, reply, answer"),
    ],
)
def test_a_function_that_cannot_score_is_refused_before_any_call(
    casebook, tickets, short, llm, tmp_path, source, cause
):
    if source:
        (tmp_path / "score.py").write_text(source)

    outcome = casebook("run", tickets, *short, "--metric", f"{tmp_path / 'score.py'}:score")

    assert cause in outcome.refusal and not llm.requests


MESSAGES = [{"role": "user", "content": "Which team?\n{{text}}"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("prompt.json", json.dumps(MESSAGES).encode()),
        ("prompt.json", json.dumps({"model": "gpt", "messages": MESSAGES}).encode("utf-16")),
        ("prompt.txt", "Which team?\r\n{{text}}\r\n".encode("utf-8-sig")),
    ],
)
def test_the_current_prompt_is_read_as_it_was_saved(
    casebook, tickets, short, tmp_path, name, content
):
    (tmp_path / name).write_bytes(content)

    outcome = casebook("run", tickets, *short, "--current", tmp_path / name, "--estimate", "--json")

    assert outcome.json["spec"]["search"]["current"] == {"messages": MESSAGES}


def test_the_teacher_instructions_and_exclusions_reach_the_job(casebook, tickets, short, llm):
    flags = ["--rationales", "generate", "--teacher-model", "large", "--exclude", "3, 7"]
    flags += ["--other-instruction", "One.", "--other-instruction", "Two."]

    spec = casebook("run", tickets, *short, *flags, "--estimate", "--json").json["spec"]

    assert (spec["teacher_llm"]["base_url"], spec["teacher_llm"]["model"]) == (llm.url, "large")
    assert spec["task"]["rationales"] == "generate"
    assert (spec["search"]["exclude"], spec["search"]["instructions"]) == ([3, 7], ["One.", "Two."])


FAILS_ONCE = """
import os, pathlib, sqlite3

def score(answer):
    mark = pathlib.Path(__file__).with_name("failed")
    if not mark.exists():
        mark.touch()
        {fault}
    return 0.5
"""
FOREVER = "WITH n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n"


@pytest.mark.parametrize(
    ("fault", "timeout", "told"),
    [
        (f"sqlite3.connect(':memory:').execute({FOREVER!r}).fetchall()", 3, "not return in 2 s"),
        ("os._exit(1)", 30, "process ended"),
    ],
    ids=["hangs", "crashes"],
)
def test_a_call_that_never_returns_costs_only_its_own_row(
    casebook, tickets, tiny, tmp_path, fault, timeout, told
):
    (tmp_path / "score.py").write_text(FAILS_ONCE.format(fault=fault))
    (tmp_path / "job.json").write_text(json.dumps({"scorer": {"timeout": timeout}}))
    flags = "--job", tmp_path / "job.json", "--metric", tmp_path / "score.py", "--json"

    job = casebook("run", tickets, *tiny, *flags).json

    assert job["status"] == "succeeded" and job["result"]["holdout"]["rows"] == 2
    assert any(told in warning["message"] for warning in job["warnings"])


def test_an_interrupt_leaves_no_reply_unscored(casebook, tickets, short, llm, metric, monkeypatch):
    monkeypatch.delenv("CASEBOOK_URL")
    once, context = threading.Lock(), Context.open(Settings())

    def interrupting(request):
        if len(llm.requests) >= 20 and once.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)
            wait_until(lambda: "paused" in {row["status"] for row in totals(context.db)})
        return label_of(request)

    llm.behaviour = interrupting
    paused = casebook("run", tickets, *short, "--metric", metric, "--json")
    resumed = casebook("resume", paused.json["id"], "--metric", metric, "--json").json
    context.db.close()

    assert (paused.code, resumed["status"], repeats(llm)) == (130, "succeeded", 0)
    assert not [each for each in resumed["warnings"] if "scorer" in each["message"]]
