"""Wakes workers through Celery. A message holds a job's id and nothing else."""

import logging
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

from celery import Celery

from app.engine.scheduling.runner import Wake

log = logging.getLogger(__name__)

TASK = "casebook.look_at_job"
_TIMEOUT = 3


def celery_app(redis_url: str) -> Celery:
    if _checks_no_certificate(redis_url):
        log.warning(
            "REDIS_URL does not check Redis's certificate. "
            "Add ?ssl_cert_reqs=required&ssl_check_hostname=true to it."
        )
    app = Celery("casebook", broker=redis_url, set_as_current=False)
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


def _checks_no_certificate(redis_url: str) -> bool:
    url = urlsplit(redis_url)
    demanded = parse_qs(url.query).get("ssl_cert_reqs", [""])[-1]
    return url.scheme == "rediss" and demanded not in ("required", "CERT_REQUIRED")


def publish(app: Celery, job_id: str) -> bool:
    try:
        app.send_task(TASK, args=[job_id], expires=60)
    except Exception as error:
        log.warning("Redis did not take a message, so the sweep will: %s", type(error).__name__)
        return False
    return True


class Publisher:
    """Publishes behind the request's back: the job is committed, whatever Redis does."""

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
