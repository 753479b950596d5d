"""JSON logs, in which each line names the request and the job that it belongs to."""

import logging
from contextvars import ContextVar

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
job_id: ContextVar[str | None] = ContextVar("job_id", default=None)

# At INFO, httpx logs whole URLs, and the rest repeat what we log ourselves.
_CHATTY = ("httpx", "httpx2", "httpcore", "alembic", "celery.app.trace", "celery.worker.strategy")


def _add_ids(record: logging.LogRecord) -> bool:
    for variable in (request_id, job_id):
        if value := variable.get():
            setattr(record, variable.name, value)
    return True


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_add_ids)
    handler.setFormatter(
        JsonFormatter(
            "%(levelname)s %(name)s %(message)s",
            rename_fields={"levelname": "level", "name": "logger"},
            reserved_attrs=[*RESERVED_ATTRS, "color_message"],
            timestamp=True,
        )
    )
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)
