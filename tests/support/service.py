"""The real API on a loopback port, in this process, and a client for it."""

import threading
from contextlib import contextmanager

import httpx
from sqlalchemy import event

from app.cli.service import build_server
from app.settings import Settings
from app.store import keys
from app.store.context import Context
from tests.support.servers import free_port, wait_until

QUICK = {"backoff_seconds": 0.01, "sweep_seconds": 0.1}
"""Settings that shorten waits, and change nothing else."""

_TLS = httpx.create_ssl_context(trust_env=False)
"""Or every client would load the certificates again."""


def ok(response: httpx.Response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def refusal(response: httpx.Response, status: int) -> dict:
    assert response.status_code == status, response.text
    return response.json()["error"]


class Api(httpx.Client):
    def __init__(self, url: str, key: str | None = None) -> None:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=150, trust_env=False, verify=_TLS)

    def upload(self, rows: list[dict]) -> str:
        return ok(self.post("/v1/datasets", json={"name": "rows", "rows": rows}))["id"]

    def submit(self, body: dict) -> str:
        return ok(self.post("/v1/jobs", json=body))["id"]

    def job(self, job_id: str) -> dict:
        return ok(self.get(f"/v1/jobs/{job_id}"))

    def wait(self, job_id: str, status: str = "succeeded") -> dict:
        job = ok(self.get(f"/v1/jobs/{job_id}", params={"wait": 140}))
        assert job["status"] == status, (job["status"], job["phase"], job["error"])
        return job

    def run(self, body: dict, status: str = "succeeded") -> dict:
        return self.wait(self.submit(body), status)

    def result(self, job_id: str) -> dict:
        return ok(self.get(f"/v1/jobs/{job_id}/result"))

    def every(self, path: str, limit: int = 1000) -> list:
        """All the pages of a list."""
        found, params = [], {"limit": limit}
        while True:
            page = ok(self.get(path, params=params))
            found += page["data"]
            if page["next"] is None:
                return found
            params["cursor"] = page["next"]

    def decisions(self, job_id: str) -> list[tuple]:
        """Each round's number, subset and score."""
        events = self.every(f"/v1/jobs/{job_id}/events")
        rounds = [event["data"] for event in events if event["type"] == "round"]
        return [(data["round"], data["subset"], data["score"]) for data in rounds]

    def searched_calls(self, job_id: str) -> int:
        """What the search for subsets has spent."""
        events = self.every(f"/v1/jobs/{job_id}/events")
        return [event["data"]["calls"] for event in events if event["type"] == "round"][-1]


class Service:
    def __init__(self, context: Context, url: str) -> None:
        self.context = context
        self.url = url
        self.api = Api(url)

    def tenant(self, name: str) -> Api:
        """A client with a new key. From then on the service is no longer open."""
        return Api(self.url, keys.create(self.context.db, name))


@contextmanager
def running(**settings):
    """Jobs run in this process too, unless `redis_url` is set."""
    defaults = {"database_url": None, "redis_url": None, **QUICK}
    context, port = Context.open(Settings(**defaults | settings)), free_port()
    if context.db.is_sqlite:
        # As with our Postgres: no test cuts the power, so none need wait for the disk.
        event.listen(context.db.engine, "connect", lambda c, _: c.execute("PRAGMA synchronous = 0"))
    server = build_server(context, "127.0.0.1", port)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started, what="the API to start")
        yield Service(context, f"http://127.0.0.1:{port}")
    finally:
        server.should_exit = True
        thread.join()
        context.db.close()


def codes(job):
    return {warning["code"] for warning in job["warnings"]}


def calls_of(api, job):
    return api.every(f"/v1/jobs/{job['id']}/calls")
