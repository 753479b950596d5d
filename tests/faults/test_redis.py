"""Redis only says "look at this job", so nothing that it does may lose or repeat one."""

import contextlib
import select
import socket
import socketserver
import threading

from app.engine.scheduling.broker import celery_app, publish
from tests.faults.trial import Hold, open_job, outcome, roomy_job, until
from tests.support.cluster import CASEBOOK, variables
from tests.support.tickets import repeats


def test_a_job_whose_message_is_flushed_still_runs(cluster, redis_server, tickets, llm):
    job_id = cluster.api.submit(open_job(llm, tickets))
    with celery_app(cluster.settings["redis_url"]).connection() as connection:
        until(lambda: connection.default_channel.client.llen("casebook"))

    redis_server.flush()
    cluster.worker()

    assert cluster.api.wait(job_id)["usage"]["calls"] == len(llm.requests)


def test_a_job_is_accepted_and_a_worker_starts_while_redis_is_down(
    cluster, redis_server, tickets, llm
):
    redis_server.stop()
    job_id = cluster.api.submit(open_job(llm, tickets))
    assert cluster.api.get("/readyz").status_code == 200
    cluster.worker().logged("Cannot connect to redis")

    redis_server.start()

    assert cluster.api.wait(job_id)["usage"]["calls"] == len(llm.requests)


def test_a_running_job_needs_no_redis_and_the_worker_reconnects(
    undisturbed, cluster, redis_server, tickets, llm
):
    api, hold, worker = cluster.api, Hold(llm), cluster.worker()
    job_id = api.submit(roomy_job(llm, tickets))
    hold.reached()

    redis_server.stop()
    hold.release()
    assert outcome(api, job_id) == undisturbed
    assert repeats(llm) == 0
    redis_server.start()

    api.run(open_job(llm, tickets))
    assert "Restarting" not in worker.log.read_text()


def test_a_message_delivered_many_times_runs_its_job_once(undisturbed, cluster, tickets, llm):
    # With no sweep to fall back on, this also shows that the API's own message arrives.
    workers = [cluster.worker(sweep_seconds=3600) for _ in range(2)]
    for worker in workers:
        worker.ready()
    api, hold = cluster.api, Hold(llm)
    job_id = api.submit(roomy_job(llm, tickets))
    hold.reached()

    with celery_app(cluster.settings["redis_url"]) as app, app.connection() as connection:
        assert all(publish(app, job_id) for _ in range(10))
        until(lambda: not connection.default_channel.client.llen("casebook"))
    hold.release()

    assert outcome(api, job_id) == undisturbed
    assert (repeats(llm), cluster.stored(job_id)["epoch"]) == (0, 1)


class _Earplug(socketserver.BaseRequestHandler):
    """A proxy to Redis that, while `plugged`, drops the command with which Celery listens."""

    def handle(self):
        address = ("127.0.0.1", self.server.redis_port)
        with socket.create_connection(address) as redis, contextlib.suppress(ConnectionError):
            while True:
                source = select.select([self.request, redis], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if not (self.server.plugged and b"BRPOP" in data):
                    (self.request if source is redis else redis).sendall(data)


def test_a_worker_that_hears_no_messages_restarts_itself(cluster, redis_server, tickets, llm):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Earplug) as proxy:
        proxy.daemon_threads, proxy.redis_port, proxy.plugged = True, redis_server.port, True
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        number = cluster.settings["redis_url"].rpartition("/")[2]
        url = f"redis://127.0.0.1:{proxy.server_address[1]}/{number}"
        changes = {"redis_url": url, "lease_seconds": 0.5, "worker_slots": 1}
        # Not a fork, since a worker restarts by running its own command again.
        worker = cluster.start([CASEBOOK, "worker"], variables(**cluster.settings | changes))
        worker.ready()
        job_id = cluster.api.submit(open_job(llm, tickets))

        worker.logged("Restarting")
        assert not llm.requests
        proxy.plugged = False

        cluster.api.wait(job_id)
        worker.logged(" ready.", times=2)
        proxy.shutdown()
