"""Postgres goes away or is locked, and several processes start on it at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from app.store import calls, keys, queue
from app.store.database import Database
from app.store.leases import Charge, Lease, PaidCall
from casebook.errors import Unavailable
from casebook.prompting.recipe import ZERO_SHOT
from casebook.schemas.job import Call, Progress, Spend
from casebook.schemas.result import Result
from tests.faults.forks import Fork
from tests.faults.trial import Hold, open_job, outcome, roomy_job, until
from tests.support.cluster import CASEBOOK, PATIENCE, variables
from tests.support.mock_llm import Response
from tests.support.service import refusal
from tests.support.tickets import repeats


def test_replies_in_hand_outlast_a_restart_that_outlasts_the_lease(
    undisturbed, cluster, postgres, tickets, llm
):
    # Later calls than the search's 40 wait for the fit. One that cannot be stored ends its slice.
    api, hold, worker = cluster.api, Hold(llm, calls=40), cluster.worker(lease_seconds=5)
    job_id = api.submit(roomy_job(llm, tickets))
    hold.reached()

    postgres.stop()
    hold.release()
    assert refusal(api.get(f"/v1/jobs/{job_id}"), 503)["code"] == "database_unavailable"
    assert refusal(api.post("/v1/jobs", json=open_job(llm, tickets)), 503)
    assert (api.get("/readyz").status_code, api.get("/healthz").status_code) == (503, 200)
    worker.logged("The lease could not be renewed", times=6)
    postgres.start()

    assert outcome(api, job_id) == undisturbed
    assert (repeats(llm), cluster.stored(job_id)["epoch"]) == (0, 1)


def test_a_worker_waits_for_postgres_at_its_start(cluster, postgres, tickets, llm):
    job_id = cluster.api.submit(open_job(llm, tickets))
    postgres.stop()
    cluster.worker().logged("Waiting for the database")

    postgres.start()

    assert cluster.api.wait(job_id)["usage"]["calls"] == len(llm.requests)


def test_a_process_that_freezes_in_a_transaction_loses_its_locks(cluster, tickets, llm):
    job_id = cluster.api.submit(open_job(llm, tickets))
    frozen = Database(cluster.settings["database_url"], idle_seconds=1)

    with pytest.raises(Unavailable), frozen.writing() as connection:
        connection.exec_driver_sql("LOCK TABLE jobs")
        cluster.worker()
        cluster.api.wait(job_id)

    frozen.check()
    frozen.close()


def test_a_locked_job_holds_up_no_other_claim(cluster, tickets, llm):
    locked, free = (cluster.api.submit(open_job(llm, tickets)) for _ in range(2))
    db = cluster.context.db

    with db.writing() as connection:
        connection.exec_driver_sql("SELECT 1 FROM jobs WHERE id = %s FOR UPDATE", (locked,))
        assert queue.claim(db, {}, 60).job_id == free


def test_a_checkpoint_that_is_written_twice_is_one_round(cluster, tickets, llm):
    job_id, db = cluster.api.submit(open_job(llm, tickets)), cluster.context.db
    lease, result = (
        Lease(db, queue.claim(db, {}, 60)),
        Result(subsets=[], recipe=ZERO_SHOT.ranked(), recipes=[ZERO_SHOT.ranked()]),
    )

    for number in (1, 1, 2):
        event = {"round": number, "subset": [], "score": None}
        lease.checkpoint({}, result, Progress(round=number), event)

    assert [number for number, *_ in cluster.api.decisions(job_id)] == [1, 2]


def test_calls_that_are_stored_twice_are_counted_once(cluster, tickets, llm):
    job_id, db = cluster.api.submit(open_job(llm, tickets)), cluster.context.db
    lease = Lease(db, queue.claim(db, {}, 60))
    paid = [
        PaidCall(
            Call(split="validation", subset=[], row=row), "model", Charge(Spend(prompt_tokens=10))
        )
        for row in range(3)
    ]

    assert [lease.store(each) for each in (paid[:2], paid[:2], paid)] == [True, False, False]

    assert (len(calls.results(db, job_id)), lease.usage().prompt_tokens) == (2, 20)


def test_an_idle_connection_that_the_server_closed_is_replaced(cluster):
    db, other = Database(cluster.settings["database_url"]), cluster.context.db
    with db.reading() as connection:
        process = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
    with other.reading() as connection:
        connection.exec_driver_sql("SELECT pg_terminate_backend(%s), pg_sleep(0.3)", (process,))

    with db.reading() as connection:
        assert connection.exec_driver_sql("SELECT pg_backend_pid()").scalar() != process
    db.close()


def test_no_connection_is_held_while_waiting_on_a_model_or_a_long_poll(cluster, tickets, llm):
    """With more waiters than a process has connections, holding one would stall the rest."""
    api, waiters = cluster.api, cluster.context.db.engine.pool.size() + 4
    llm.behaviour = lambda request: Response(hang=True)
    cluster.worker(worker_slots=waiters)
    job_ids = [api.submit(open_job(llm, tickets)) for _ in range(waiters)]
    until(lambda: llm.in_flight == waiters)

    with ThreadPoolExecutor(waiters) as threads:
        polls = [threads.submit(api.wait, job_id, "cancelled") for job_id in job_ids]
        for job_id in job_ids:
            renewed = cluster.stored(job_id)["lease_until"]
            assert api.job(job_id)["status"] == "running"
        until(lambda: cluster.stored(job_ids[-1])["lease_until"] > renewed + 1)
        with cluster.context.db.reading() as connection:
            stale = connection.exec_driver_sql(
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
                "AND state = 'idle in transaction' AND state_change < now() - interval '1 s'"
            ).scalar()
        assert (stale, any(poll.done() for poll in polls)) == (0, False)
        for job_id in job_ids:
            api.post(f"/v1/jobs/{job_id}/cancel")

    assert [poll.result()["id"] for poll in polls] == job_ids


def test_several_processes_migrate_at_once(database_url, tmp_path):
    environment = variables(database_url=database_url, home=tmp_path / "home")
    command = [CASEBOOK, "keys", "create", "acme"]

    processes = [Fork(command, environment, tmp_path / f"{n}.log") for n in range(3)]

    for process in processes:
        assert process.wait(PATIENCE) == 0, process.log.read_text()
    db = Database(database_url or f"sqlite:///{tmp_path}/home/casebook.db")
    assert len(keys.list_all(db)) == 3
    db.close()
