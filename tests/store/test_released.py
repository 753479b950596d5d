"""What each release stored still opens, whole."""

import gzip
import json
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.store.release import FOLDER, MODEL_KEY, MODEL_URL, SETTINGS, read
from tests.support.service import Api, ok, running
from tests.support.tickets import LABELS

RELEASES = ["1"]


@pytest.fixture(params=RELEASES)
def released(request, database_url, llm, tmp_path):
    """A client of today's service on an old database, and the replies that its release gave."""
    path = FOLDER / f"{request.param}-{'postgres' if database_url else 'sqlite'}.json.gz"
    stored = json.loads(gzip.decompress(path.read_bytes()).decode().replace(MODEL_URL, llm.url))
    if database_url:
        with psycopg.connect(database_url) as connection:
            connection.execute(stored["sql"])
    else:
        with closing(sqlite3.connect(tmp_path / "casebook.db")) as connection:
            connection.executescript(stored["sql"])
    with running(home=tmp_path, database_url=database_url, **SETTINGS) as service:
        yield Api(service.url, stored["key"]), stored


def assert_holds(new, old, where="the reply"):
    """A later release may add fields, and another processor may round otherwise."""
    if isinstance(old, dict):
        for name, value in old.items():
            assert_holds(new[name], value, f"{where}.{name}")
    elif isinstance(old, list):
        for number, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{number}]")
    else:
        assert new == (pytest.approx(old, abs=1e-4) if isinstance(old, float) else old), where


def test_jobs_read_as_they_did(released):
    api, stored = released

    for state in ("finished", "paused"):
        assert_holds(read(api, stored[state]["job"]["id"]), stored[state], state)


def test_an_alias_serves_with_the_stored_key(released, llm):
    api, _ = released
    body = {"model": "tickets", "messages": [{"role": "user", "content": "Where is it?"}]}

    reply = ok(api.post("/v1/chat/completions", json=body))

    assert reply["choices"][0]["message"]["content"] in LABELS
    assert llm.requests[0].headers["authorization"] == f"Bearer {MODEL_KEY}"


def test_a_paused_job_goes_on_without_paying_again(released, llm):
    api, stored = released
    before = stored["paused"]
    job_id = before["job"]["id"]

    ok(api.post(f"/v1/jobs/{job_id}/resume", json={}))
    job = api.wait(job_id)

    calls = api.every(f"/v1/jobs/{job_id}/calls")
    assert_holds(calls[: len(before["calls"])], before["calls"])
    assert len(llm.requests) == len(calls) - len(before["calls"]) > 0
    assert job["usage"]["calls"] <= job["spec"]["budget"]["max_calls"]
    assert api.result(job_id)["holdout"]["verdict"]
