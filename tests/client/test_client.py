import json
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from casebook import CasebookError, Client, JobStopped
from casebook._transport import Transport
from tests.support.mock_llm import error
from tests.support.servers import free_port
from tests.support.service import ok, refusal
from tests.support.tickets import ALL_ROWS, FILE, LABELS, ROWS, learner

NEW = {"text": "I was charged twice."}


def short(llm, **changes):
    model = {"base_url": llm.url, "model": "mock"}
    return {"llm": model, "validation": 10, "holdout": 3, "budget": {"max_calls": 40}} | changes


@contextmanager
def losing_replies(url, lost):
    """A proxy that passes every request on, and drops the reply where `lost` says so."""

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = httpx.request(
                self.command,
                url + self.path,
                content=body,
                headers=dict(self.headers),
                trust_env=False,
            )
            if not lost(self.command, self.path):
                self.send_response_only(reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)

        do_GET = do_PUT = do_DELETE = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_every_route_is_covered(client, api, llm, tmp_path, monkeypatch, capsys):
    sent, send = set(), Transport._send_once
    monkeypatch.setattr(
        Transport, "_send_once", lambda self, *given: sent.add(given[:2]) or send(self, *given)
    )

    dataset = client.upload(ROWS[:30], "tickets")
    assert client.dataset(dataset.id) == dataset in client.datasets()
    assert list(client.rows(dataset)) == ROWS[:30]
    assert dataset.id in [each.id for each in client.search_datasets(ROWS[0]["text"])]
    assert client.estimate(dataset, **short(llm)).calls <= 40
    held = threading.Event()
    llm.behaviour = lambda request: held.wait(120) and learner(request)
    paused = client.submit(dataset, name="Covered", **short(llm)).pause()
    held.set()
    job = paused.resume(budget={"max_calls": 50})
    assert (paused.status, job.status, job.spec.budget.max_calls) == ("paused", "succeeded", 50)
    assert "succeeded" in capsys.readouterr().err
    assert job.result.holdout.advice == job.advice == job.refresh().advice
    assert [each.id for each in client.jobs("covered")] == [client.job(job.id).id]
    assert len(list(job.calls())) == job.usage.calls == len(llm.requests)
    assert list(job.events())[-1].data == {"status": "succeeded"}
    assert job.checkpoint().round == job.progress.round
    assert job.id in job.report()
    assert NEW["text"] in job.prompts([NEW])[0].text
    assert list(job.sample_prompt().messages) in [each.body["messages"] for each in llm.requests]
    assert job.prompts([NEW["text"]]) == job.prompts([NEW])
    assert job.predict([NEW["text"]]) == job.predict([NEW])
    assert job.predict([NEW])[0].answer in LABELS
    assert json.loads(job.export(tmp_path / "a.json", "json").read_text())["version"] == 1
    assert client.promote("covered", job) == client.alias("covered") in client.aliases()
    assert client.model("covered") in client.models()
    chat = client.chat_completion("covered", [{"role": "user", "content": NEW["text"]}])
    answer = client.response("covered", NEW["text"])["output"][0]["content"][0]["text"]
    assert answer == chat["choices"][0]["message"]["content"]
    backlog = client.predict("covered", [NEW["text"], NEW])
    assert [row["prediction"] for row in backlog.output()] == [job.predict([NEW])[0].answer] * 2
    assert backlog.save_output(tmp_path / "a.csv").read_text().startswith("text,")
    backlog.delete()
    assert client.is_alive()
    assert client.is_ready()
    assert "casebook_jobs" in client.metrics()
    client.delete_alias("covered")
    with pytest.raises(CasebookError, match="cannot be cancelled") as refused:
        job.cancel()
    assert refused.value.code == "job_finished"
    job.delete()
    client.delete_dataset(dataset)

    routes = ok(api.get("/openapi.json"))["paths"]
    for_browsers = ("/", "/v1/jobs/{job_id}/report/mistakes")
    missed = [
        (method, path)
        for path in routes.keys() - for_browsers
        for method in map(str.upper, routes[path])
        if not any(
            m == method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), p) for m, p in sent
        )
    ]
    assert missed == []


def test_a_path_rows_and_frames_are_the_same_dataset(client):
    forms = [
        FILE,
        str(FILE),
        ALL_ROWS,
        iter(ALL_ROWS),
        pd.read_csv(FILE),
        pa.Table.from_pylist(ALL_ROWS),
    ]
    for data in forms:
        assert list(client.rows(client.upload(data))) == ALL_ROWS


def test_an_upload_takes_an_encoding_and_says_which_was_used(client, tmp_path):
    file = tmp_path / "rows.csv"
    for text, saved, named in [
        ("Где посылка?", "cp1251", "Windows-1251"),
        ("Café", "cp1252", None),
    ]:
        file.write_text(f"text,label\n{text},a\n", encoding=saved)
        dataset = client.upload(file, encoding=named)
        assert dataset.encoding == saved
        assert list(client.rows(dataset)) == [{"text": text, "label": "a"}]


def test_missing_values_dates_and_numpy_numbers_are_sent(client):
    frame = pd.DataFrame({"a": [1.5, np.nan], "b": ["x", None], "c": pd.array([1, None], "Int64")})
    assert list(client.rows(client.upload(frame)))[1] == {"a": None, "b": None, "c": None}
    rows = [{"a": np.int64(3), "b": np.array([1, 2]), "c": date(2026, 1, 2)}]
    assert list(client.rows(client.upload(rows))) == [{"a": 3, "b": [1, 2], "c": "2026-01-02"}]


def test_a_function_scores_on_the_callers_thread(client, llm):
    with closing(sqlite3.connect(":memory:")) as connection:

        def score(row, answer):
            return connection.execute("SELECT ? = ?", (row["label"], answer)).fetchone()[0]

        job = client.run(ROWS[:30], metric=score, progress=False, **short(llm))
        again = client.evaluate(job, ALL_ROWS[200:210], metric=score, progress=False)

    assert job.spec.task.metric == "remote"
    assert {call.score for call in job.calls() if call.judge} == {0, 1}
    assert again.result.holdout.rows == 10


def test_a_job_that_stops_is_raised_and_can_be_resumed(client, llm):
    llm.behaviour = lambda request: error(401, "Wrong key")
    with pytest.raises(JobStopped, match=r"is paused.*Wrong key") as stopped:
        client.run(ROWS[:30], metric="exact", progress=False, **short(llm))

    llm.behaviour = learner
    assert stopped.value.job.resume(llm={"api_key": "sk-new"}, progress=False).result.holdout


def test_a_refused_job_leaves_no_upload_behind(client, llm):
    before = list(client.datasets())
    with pytest.raises(CasebookError) as refused:
        client.run(FILE, **short(llm, budget={"max_calls": 1}))
    assert (refused.value.code, refused.value.param) == ("budget_too_small", "budget.max_calls")
    assert list(client.datasets()) == before


def test_a_lost_reply_makes_no_second_job_and_no_second_paid_call(shared_service, llm):
    losses = ["/v1/jobs", "/v1/jobs"]

    def lost(method, path):
        return path.endswith("/predictions") or (path in losses and losses.pop())

    with losing_replies(shared_service.url, lost) as url, Client(url) as client:
        job = client.run(ROWS[:30], name="sent thrice", progress=False, **short(llm))
        assert (losses, [each.id for each in client.jobs("sent thrice")]) == ([], [job.id])
        with pytest.raises(CasebookError) as failed:
            job.predict([NEW])

    assert (failed.value.code, len(llm.requests)) == ("reply_lost", job.usage.calls + 1)


@pytest.fixture
def lossy(shared_service):
    """A client, and a list of requests whose next reply is lost on its way to that client."""
    losses = []

    def lost(method, path):
        if (method, path) not in losses:
            return False
        losses.remove((method, path))
        return True

    with losing_replies(shared_service.url, lost) as url, Client(url) as client:
        yield client, losses
    assert losses == []


@pytest.mark.parametrize("data", [FILE, ALL_ROWS], ids=["file", "rows"])
def test_a_lost_reply_makes_no_second_dataset(lossy, data):
    client, losses = lossy
    before = list(client.datasets())
    losses += [("POST", "/v1/datasets")] * 2

    first, second = client.upload(data), client.upload(data)

    assert list(client.datasets()) == [second, first, *before]
    assert list(client.rows(first)) == ALL_ROWS


def test_an_upload_key_stands_for_one_body_of_one_tenant(service):
    ours, theirs = service.tenant("ours"), service.tenant("theirs")

    def upload(api, rows=ROWS, name="rows"):
        body = {"name": name, "rows": rows}
        return api.post("/v1/datasets", json=body, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(4) as pool:
        [made] = {ok(each)["id"] for each in pool.map(upload, [ours] * 4)}

    assert ok(upload(theirs))["id"] != made
    for other in (upload(ours, ROWS[1:]), upload(ours, name="other")):
        assert refusal(other, 409)["code"] == "idempotency_key_reused"
    assert [each["id"] for each in ours.every("/v1/datasets")] == [made]


def test_a_lost_reply_to_resume_or_delete_is_no_error(lossy, llm):
    client, losses = lossy
    held = threading.Event()
    llm.behaviour = lambda request: held.wait(120) and learner(request)
    dataset = client.upload(ROWS[:30])
    job = client.submit(dataset, **short(llm))
    resume = "POST", f"/v1/jobs/{job.id}/resume"
    try:
        # A running job takes no changes, and a lost refusal must not pass for success.
        losses.append(resume)
        with pytest.raises(CasebookError, match="not paused"):
            job.resume(budget={"max_calls": 50})
        losses.append(resume)
        job = job.pause().resume(budget={"max_calls": 50}, progress=lambda _: held.set())
    finally:
        held.set()
    assert (job.status, job.spec.budget.max_calls) == ("succeeded", 50)
    assert job.resume(progress=False).usage == job.usage

    client.promote("lossy", job)
    paths = "aliases/lossy", f"jobs/{job.id}", f"datasets/{dataset.id}"
    losses += [("DELETE", f"/v1/{path}") for path in paths]
    client.delete_alias("lossy")
    job.delete()
    client.delete_dataset(dataset)
    assert dataset not in client.datasets()
    with pytest.raises(CasebookError, match="no job"):
        job.delete()


def test_ctrl_c_pauses_a_job_that_is_run_but_not_one_that_is_waited_for(client, llm):
    held, seen = threading.Event(), []
    llm.behaviour = lambda request: held.wait(120) and learner(request)

    def interrupt(job):
        seen.append(job)
        raise KeyboardInterrupt

    try:
        with pytest.raises(KeyboardInterrupt):
            client.run(ROWS[:30], progress=interrupt, **short(llm))
        with pytest.raises(KeyboardInterrupt):
            client.submit(ROWS[:30], **short(llm)).wait(progress=interrupt)
        assert [job.refresh().status == "paused" for job in seen] == [True, False]
    finally:
        for job in seen:
            job.cancel()
        held.set()


def test_a_wrong_address_is_not_waited_for():
    with Client(f"http://127.0.0.1:{free_port()}") as client:
        assert not client.is_ready()
        with pytest.raises(CasebookError, match="cannot be reached"):
            list(client.jobs())
