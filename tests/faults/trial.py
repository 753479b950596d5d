"""What the fault tests share: a job, a way to catch it mid-run, and what must hold afterwards."""

import threading
from functools import cache

from app.models.embeddings import Embedder
from app.settings import Settings
from tests.support.cluster import PATIENCE
from tests.support.servers import wait_until
from tests.support.tickets import ROWS, job_body, learner

KEY = "sk-a-callers-own-key"
CONCURRENCY = 8
MIDWAY = 25
"""A number of calls by which a job has a checkpoint, and is far from done."""

SOON_LOST = {"lease_seconds": 1, "worker_slots": 1}
"""For a worker that is to die. With one slot it cannot take its own job if the lease runs out."""


@cache
def vectors():
    return Embedder(Settings().embedding_model).embed([row["text"] for row in ROWS])


def until(condition):
    return wait_until(condition, PATIENCE)


def open_job(llm, dataset, /, **changes):
    """It searches the whole pool until its budget ends, so a lost call ends it earlier."""
    small = {"holdout": 3, "budget": {"max_calls": 70}}
    body = job_body(llm, dataset=dataset, **small | changes)
    body["llm"] = {"api_key": KEY} | body["llm"]
    return body


def roomy_job(llm, dataset, /, **changes):
    """Its search ends by itself, well within its budget, so that lost calls change nothing."""
    candidates = [list(range(first, first + 5)) for first in range(0, 20, 5)]
    search = {"candidates": candidates, "shots": 5}
    roomy = {"validation": 10, "search": search, "budget": {"max_calls": 900}}
    return open_job(llm, dataset, **roomy | changes)


def endless_job(llm, dataset, /, **changes):
    search = {"strategy": "halving", "generator": "best"}
    return open_job(llm, dataset, search=search, budget={"max_calls": 50_000}, **changes)


def outcome(api, job_id):
    """Every decision and the result, once the job has succeeded."""
    api.wait(job_id)
    return api.decisions(job_id), api.result(job_id)


def stored_calls(api, job_id):
    return api.every(f"/v1/jobs/{job_id}/calls")


def lost_calls(api, job_id):
    """Counted against the budget, with no reply to show."""
    return api.job(job_id)["usage"]["calls"] - len(stored_calls(api, job_id))


def assert_same_while_the_budget_lasted(api, job_id, undisturbed_id):
    events = api.every(f"/v1/jobs/{undisturbed_id}/events")
    spent = [event["data"]["calls"] for event in events if event["type"] == "round"]
    last_paid = spent[-1] - lost_calls(api, job_id)
    rounds = sum(calls <= last_paid for calls in spent)
    assert rounds > 0
    assert api.decisions(job_id)[:rounds] == api.decisions(undisturbed_id)[:rounds]


def break_after(llm, calls, behaviour):
    llm.behaviour = lambda request: (behaviour if len(llm.requests) > calls else learner)(request)


class Hold:
    """Keeps every request after the first `calls` in flight, until `release`."""

    def __init__(self, llm, calls=MIDWAY):
        self.held = []
        self._released = threading.Event()
        break_after(llm, calls, self._answer)

    def _answer(self, request):
        self.held.append(request)
        self._released.wait(PATIENCE)
        return learner(request)

    def reached(self, requests=1):
        until(lambda: len(self.held) >= requests)

    def release(self):
        self._released.set()
