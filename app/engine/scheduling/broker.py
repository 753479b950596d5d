"""Wakes workers through Celery. A message holds a job's id and nothing else."""

import logging
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from kombu.exceptions import OperationalError

from app.engine.scheduling.runner import Wake

log = logging.getLogger(__name__)

TASK = "casebook.look_at_job"
_TIMEOUT = 3


def celery_app(redis_url: str) -> Celery:
    app = Celery("casebook", broker=_with_tls_checks(redis_url), set_as_current=False)
    app.conf.update(
        task_default_queue="casebook",
        task_ignore_result=True,
        task_publish_retry=False,
        # By default a socket has no timeout, and a stalled Redis would hang whoever publishes.
        broker_transport_options={
            "socket_timeout": _TIMEOUT,
            "socket_connect_timeout": _TIMEOUT,
            "max_retries": 0,
        },
    )
    return app


def _with_tls_checks(redis_url: str) -> str:
    """Kombu checks no certificate unless it is told to, in a spelling that it knows."""
    url = urlsplit(redis_url)
    if url.scheme != "rediss":
        return redis_url
    options = {"ssl_check_hostname": "true"} | dict(parse_qsl(url.query))
    if options.get("ssl_cert_reqs") in ("none", "CERT_NONE"):
        log.warning("Redis's certificate is not checked, as REDIS_URL has ssl_cert_reqs=none")
        return redis_url
    return url._replace(query=urlencode(options | {"ssl_cert_reqs": "required"})).geturl()


def publish(app: Celery, job_id: str) -> bool:
    try:
        app.send_task(TASK, args=[job_id], expires=60)
    except Exception as error:
        # A connection's error, such as a wrong certificate, quotes no password. Others may.
        cause = error if isinstance(error, OperationalError) else type(error).__name__
        log.warning("Redis did not take a message, so the sweep will: %s", cause)
        return False
    return True


class Publisher:
    """Publishes messages on a thread of its own: the job is committed, whatever Redis does."""

    def __init__(self, redis_url: str) -> None:
        self._app = celery_app(redis_url)
        self._thread = ThreadPoolExecutor(1, "publisher")

    def wake(self, job_id: str) -> None:
        self._thread.submit(publish, self._app, job_id)

    def __enter__(self) -> Wake:
        return self.wake

    def __exit__(self, *exception: object) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._app.close()
