"""A worker dies while an evaluation compares models."""

import signal
import threading

from app.models.embeddings import Embedder
from app.settings import Settings
from tests.faults.trial import CONCURRENCY, KEY, SOON_LOST, lost_calls, stored_calls, until
from tests.support.cluster import PATIENCE
from tests.support.models import NEW, by_name, named, requests_to, score_of
from tests.support.tickets import least_job


def test_only_the_calls_in_flight_are_repeated(cluster, tickets, llm):
    api, doomed, released = cluster.api, cluster.worker(**SOON_LOST), threading.Event()
    job = api.run(least_job(llm, dataset=tickets, search={"generator": "zero-shot"}))
    llm.requests.clear()

    def held_midway(request):
        if requests_to(llm)["good"] > 2:
            released.wait(PATIENCE)
        return by_name(request)

    llm.behaviour = held_midway
    rows = cluster.store(
        NEW, Embedder(Settings().embedding_model).embed([row["text"] for row in NEW])
    )
    others = [named(llm, name, api_key=KEY) for name in ("retired", "good", "poor")]
    job_id = api.submit({"evaluate": job["id"], "holdout": rows, "compare": others})
    until(
        lambda: (
            requests_to(llm)["good"] >= CONCURRENCY and len(stored_calls(api, job_id)) > len(NEW)
        )
    )

    doomed.end(signal.SIGKILL)
    in_flight, before = lost_calls(api, job_id), api.result(job_id)["models"]
    probes = requests_to(llm)["retired"]
    released.set()
    cluster.worker()

    api.wait(job_id)
    sent, models = requests_to(llm), api.result(job_id)["models"]
    assert 0 < sent["good"] - len(NEW) <= in_flight == lost_calls(api, job_id) <= CONCURRENCY
    assert (sent["mock"], sent["poor"], sent["retired"]) == (len(NEW), len(NEW), probes)
    assert [each["score"] for each in models] == [score_of("mock"), None, 1, score_of("poor")]
    assert models[:2] == before
    assert models[0]["median_seconds"] > 0
