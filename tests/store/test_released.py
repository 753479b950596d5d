"""What each release stored still opens, whole."""

import gzip
import json
import sqlite3
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import select

from app.store import tables
from tests.store.release import FOLDER, MODEL_KEY, MODEL_URL, PHASES, SETTINGS, model, read
from tests.support.service import Api, ok, running
from tests.support.tickets import LABELS

RELEASES = ["1", "1-phases"]
"""`1-phases` is format 1 too, with routed results, other models and a pause in each phase."""
CHECKPOINTS = json.loads(gzip.decompress((FOLDER / "1-checkpoints.json.gz").read_bytes()))
"""By job, what commit 3dde239 answers to `GET /checkpoint` on `1`, which holds only `round`."""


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
    llm.behaviour = model
    with running(home=tmp_path, database_url=database_url, **SETTINGS) as service:
        jobs = {name: each for name, each in stored.items() if name not in ("key", "sql")}
        for each in jobs.values():
            if "round" in each and "checkpoint" not in each:
                each["checkpoint"] = CHECKPOINTS[each["job"]["id"]]
        with service.context.db.reading() as connection:
            blocks = connection.scalars(select(tables.row_blocks.c.rows))
            counted = connection.scalars(select(tables.datasets.c.bytes))
            assert sum(counted) == sum(len(block.encode()) for block in blocks) > 0
        yield Api(service.url, stored["key"]), jobs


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

    for name, before in stored.items():
        assert_holds(read(api, before["job"]["id"]), before, name)


def test_an_alias_serves_with_the_stored_key(released, llm):
    api, _ = released
    body = {"model": "tickets", "messages": [{"role": "user", "content": "Where is it?"}]}

    reply = ok(api.post("/v1/chat/completions", json=body))

    assert reply["choices"][0]["message"]["content"] in LABELS
    assert llm.requests[0].headers["authorization"] == f"Bearer {MODEL_KEY}"


def test_paused_jobs_go_on_without_paying_again(released, llm):
    api, stored = released
    paused = [each for each in stored.values() if each["job"]["status"] == "paused"]
    assert [each["job"]["phase"] for each in paused] in (["search"], list(PHASES))
    # The same job, as its release ran it without a pause.
    whole = stored.get("targeted")

    for before in paused:
        job_id, sent = before["job"]["id"], len(llm.requests)
        ok(api.post(f"/v1/jobs/{job_id}/resume", json={}))
        job = api.wait(job_id)

        calls, result = api.every(f"/v1/jobs/{job_id}/calls"), api.result(job_id)
        assert_holds(calls[: len(before["calls"])], before["calls"])
        assert len(llm.requests) - sent == len(calls) - len(before["calls"]) > 0
        assert job["usage"]["calls"] <= job["spec"]["budget"]["max_calls"]
        assert result["holdout"]["verdict"]
        if whole:
            assert_holds(result["subsets"], whole["result"]["subsets"])


def test_a_finished_job_can_be_continued_without_paying_again(released, llm):
    api, stored = released
    before = stored["finished"]

    job = api.run({"continue_from": before["job"]["id"], "budget": {"max_calls": 100}})

    calls = api.every(f"/v1/jobs/{job['id']}/calls")
    assert sum(call["inherited"] for call in calls) == len(before["calls"])
    assert len(llm.requests) == len(calls) - len(before["calls"]) > 0
    assert len({(c["split"], tuple(c["subset"]), c["row"]) for c in calls}) == len(calls)
    assert job["progress"]["round"] > before["round"]
