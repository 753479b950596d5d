"""Postgres and Redis as hosting services offer them: behind a pooler, and with TLS."""

from itertools import count

import pytest

from app.engine.scheduling.broker import celery_app, publish
from tests.faults.trial import open_job, vectors
from tests.support.servers import PgBouncer, TlsRedis
from tests.support.tickets import ROWS

WARNING = "certificate is not checked"
REFUSED = "CERTIFICATE_VERIFY_FAILED"


@pytest.fixture(scope="module")
def redis():
    with TlsRedis() as server:
        yield server


def test_a_job_runs_through_a_transaction_pooler_and_checked_tls(new_cluster, postgres, redis, llm):
    url = f"rediss://localhost:{redis.tls_port}/0?ssl_ca_certs={redis.certificate}"
    with PgBouncer(postgres) as pooler:
        cluster = new_cluster(database_url=pooler.new_database(), redis_url=url)
        processes = cluster.worker(), cluster.serve()

        job = cluster.api.run(open_job(llm, cluster.store(ROWS, vectors())))

    assert job["usage"]["calls"] == len(llm.requests)
    logs = "".join(process.log.read_text() for process in processes)
    assert WARNING not in logs and "crashed" not in logs


def test_a_stranger_and_a_wrong_name_are_refused(redis, caplog):
    # Kombu would use one connection for URLs that differ only in their options.
    numbers = count(2)

    def takes(host, options):
        with celery_app(f"rediss://{host}:{redis.tls_port}/{next(numbers)}{options}") as app:
            return publish(app, "job_1")

    trusted = f"?ssl_ca_certs={redis.certificate}"
    assert takes("localhost", trusted)
    assert not takes("127.0.0.1", trusted)
    for options in ("", "?ssl_cert_reqs=require", "?ssl_check_hostname=false"):
        assert not takes("localhost", options)
    assert caplog.text.count(REFUSED) == 4


def test_a_worker_refuses_a_stranger_too(new_cluster, redis):
    worker = new_cluster(redis_url=f"rediss://localhost:{redis.tls_port}/0").worker()

    assert " ready." not in worker.logged(REFUSED).log.read_text()


@pytest.mark.parametrize("value", ["none", "CERT_NONE"])
def test_the_check_can_be_turned_off(redis, caplog, value):
    with celery_app(f"rediss://localhost:{redis.tls_port}/1?ssl_cert_reqs={value}") as app:
        assert WARNING in caplog.text
        assert publish(app, "job_1")
