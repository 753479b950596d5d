"""Which service a command talks to."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from app.engine.submission.draft import Submitter
from app.engine.submit import submit
from app.settings import Settings
from app.store import keys
from app.store.context import Context
from casebook.schemas.requests import OptimizeRequest
from tests.support.mock_llm import MockLlm
from tests.support.service import running
from tests.support.tickets import ROWS, job_body, learner


@pytest.fixture
def stranger():
    """Another program's server, which keeps the headers that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers)
            self.send_response_only(200 if self.path == "/openapi.json" else 404)
            self.end_headers()
            self.wfile.write(b'{"info": {"title": "FastAPI"}}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_the_embedded_service_keeps_its_jobs_for_later(casebook, home, tickets, tiny):
    job = casebook("run", tickets, *tiny, "--json").json

    assert [listed["id"] for listed in casebook("jobs", "--json").json] == [job["id"]]
    assert casebook("prompt", job["id"], "Hello").out.endswith("user: Hello\n")
    with running(home=home) as service:
        assert service.api.result(job["id"]) == job["result"]


def test_the_embedded_service_runs_no_job_but_its_own(casebook, tickets, tiny):
    with MockLlm(learner) as other:
        context = Context.open(Settings())
        small = {"dataset": ROWS[:30], "validation": 4, "holdout": 0, "budget": {"max_calls": 20}}
        waiting = submit(
            Submitter(context, "default", True), OptimizeRequest(**job_body(other, **small)), None
        )
        context.db.close()

        assert casebook("run", tickets, *tiny).code == 0
        assert casebook("show", waiting.id, "--json").json["status"] == "queued"
        assert other.requests == []
        assert casebook("resume", waiting.id, "--json").json["status"] == "succeeded"


def test_a_service_at_the_default_address_is_used(casebook, home, monkeypatch, tmp_path):
    with running(home=tmp_path / "other") as service:
        monkeypatch.setenv("CASEBOOK_DEFAULT_PORT", str(httpx.URL(service.url).port))
        assert casebook("jobs", "--json").json == []

        key = keys.create(service.context.db, "acme")
        assert "CASEBOOK_API_KEY" in casebook("jobs").refusal
        monkeypatch.setenv("CASEBOOK_API_KEY", key)
        assert casebook("jobs", "--json").json == []

    assert not home.exists()


def test_another_program_at_the_default_address_gets_no_key(casebook, home, stranger, monkeypatch):
    monkeypatch.setenv("CASEBOOK_DEFAULT_PORT", str(stranger.server_port))
    monkeypatch.setenv("CASEBOOK_API_KEY", "cb_secret")

    assert casebook("jobs", "--json").json == []
    assert [headers["Authorization"] for headers in stranger.seen] == [None]
    assert home.exists()


def test_a_wrong_url_is_refused_and_nothing_is_started(casebook, home, stranger):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://user:secret@127.0.0.1:{deaf.getsockname()[1]}"
        unreachable = casebook("jobs", "--url", url).refusal
    foreign = casebook("jobs", "--url", f"http://127.0.0.1:{stranger.server_port}").refusal

    assert "cannot be reached" in unreachable
    assert "secret" not in unreachable
    assert "not as Casebook does" in foreign
    assert "http://HOST" in casebook("jobs", "--url", "casebook").refusal
    assert not home.exists()
