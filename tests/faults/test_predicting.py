"""A worker dies in the middle of a backlog."""

import json
import signal
import threading

from sqlalchemy import delete

from app.rows import BLOCK_ROWS
from app.store.tables import answers
from tests.faults.trial import CONCURRENCY, SOON_LOST, lost_calls, until
from tests.support.cluster import PATIENCE
from tests.support.tickets import least_job, repeats, shown

INPUTS, MIDWAY = 70, 40


def test_only_the_calls_in_flight_are_repeated(cluster, tickets, llm):
    api, doomed, released = cluster.api, cluster.worker(**SOON_LOST), threading.Event()
    # With no labels, the workers need no embedding model.
    task, search = {"labels": [], "metric": "exact"}, {"generator": "zero-shot"}
    first = api.run(least_job(llm, dataset=tickets, task=task, search=search))["id"]
    llm.requests.clear()

    def held_midway(request):
        if llm.requests.index(request) >= MIDWAY:
            released.wait(PATIENCE)
        return shown(request)[1]

    llm.behaviour = held_midway
    texts = [f"ticket {number % INPUTS}" for number in range(BLOCK_ROWS + INPUTS)]
    job_id = api.submit({"predict": first, "dataset": [{"text": text} for text in texts]})
    until(lambda: len(llm.requests) == MIDWAY + CONCURRENCY)
    until(lambda: api.job(job_id)["progress"]["rows_done"] > MIDWAY)

    doomed.end(signal.SIGKILL)
    # As if it had also died between storing some replies and storing their rows' answers.
    with cluster.context.db.writing() as connection:
        connection.execute(delete(answers).filter_by(job_id=job_id, prediction="ticket 1"))
    in_flight = lost_calls(api, job_id)
    released.set()
    cluster.worker()

    job = api.wait(job_id)
    lines = api.get(f"/v1/jobs/{job_id}/output", params={"format": "jsonl"}).text.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == texts
    assert repeats(llm) == in_flight == CONCURRENCY
    assert job["usage"]["calls"] == len(llm.requests) == INPUTS + CONCURRENCY
    assert job["progress"]["rows_done"] == len(texts)
